"""A run as JUnit XML: a test suite for each suite, a test case for each cell."""

from xml.etree import ElementTree

from harness.report.tables import configuration, grouped
from harness.report.units import printable
from harness.results import NO_ANSWER, Outcome, Reason, Run, label


def junit(run: Run) -> str:
    rows = [
        (
            cell.suite,
            f"{configuration(cell)} {label(cell.case)}",
            "error" if cell.reason in NO_ANSWER else "failure" if cell.outcome is Outcome.FAILED else "skipped",
            cell.reason,
            f"{cell.message}\nReplay: {cell.replay}",
        )
        for cell in run.cells
    ]
    broken = (fit for fit in run.targets if fit.reason is Reason.COMPILE_ERROR)
    rows += dict.fromkeys(
        (fit.suite, f"{configuration(fit)} for {fit.target}", "failure", fit.reason, fit.message) for fit in broken
    )
    root = ElementTree.Element("testsuites", name=printable(f"harness on {run.device.name}"), time=str(run.seconds))
    for same in grouped(rows, lambda row: row[0]):
        suite = ElementTree.SubElement(root, "testsuite", name=printable(same[0][0]), tests=str(len(same)))
        for suite_name, name, tag, reason, text in same:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(suite_name), name=printable(name))
            if reason:
                ElementTree.SubElement(case, tag, message=str(reason)).text = printable(text)
        for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
