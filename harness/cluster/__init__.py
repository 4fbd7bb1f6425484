"""One command across many GPUs, on Dask. docs/fleet.md is the manual.

The caller packs a job with its files (belongings, parcel), sends its shares to each model (campaign, dispatch, lane),
and merges the answers into Runs (running, gating). A Dask worker (slot) passes each share to a process of the job's
own (tenant), which does what a local command would (run_job, gate_job).
"""
