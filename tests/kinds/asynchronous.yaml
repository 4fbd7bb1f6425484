source: asynchronous.cu
reference: reference.py:double
cases:
  check: {blocks: 4}
args:
  x: {dtype: float32, shape: blocks * 6 * 64}
  y: {dtype: float32, shape: blocks * 6 * 64, role: out}
variants:
  passed__groups:
    where: &ampere gpu.cc >= 80
    launch: &launch {kernel: with_groups<NONE>, grid: blocks, block: 64, args: [x, y]}
  passed__memcpy_async:
    where: *ampere
    source: memcpy_async.cu
    launch: {<<: *launch, kernel: with_libraries}
  passed__multicast:
    where: &hopper gpu.cc >= 90
    launch: {<<: *launch, kernel: with_multicast, block: 96, cluster: 2}
  passed__bulk_store:
    where: *hopper
    launch: {<<: *launch, kernel: with_bulk_store<NONE>}
  race__no_wait:
    where: *ampere
    launch: {<<: *launch, kernel: with_groups<NO_WAIT>}
  race__waits_for_too_few_groups:
    where: *ampere
    launch: {<<: *launch, kernel: with_groups<TOO_FEW_GROUPS>}
  race__no_barrier_after_the_wait:
    where: *ampere
    launch: {<<: *launch, kernel: with_groups<NO_BARRIER>}
  race__stage_reused_early:
    where: *ampere
    launch: {<<: *launch, kernel: with_groups<EARLY_REUSE>}
  race__only_the_issuer_waits:
    where: *hopper
    launch: {<<: *launch, kernel: with_bulk_store<NO_WAIT>}
  race__source_reused_early:
    where: *hopper
    launch: {<<: *launch, kernel: with_bulk_store<EARLY_REUSE>}
  race__expects_too_few_bytes:
    where: *hopper
    launch: {<<: *launch, kernel: with_counted_bytes<TOO_FEW_BYTES>}
  race__expects_too_many_bytes:
    where: *hopper
    launch: {<<: *launch, kernel: with_counted_bytes<TOO_MANY_BYTES>}
