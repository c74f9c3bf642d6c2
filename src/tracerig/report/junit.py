"""junit.xml: a suite per tracer, a test per case."""

import itertools
from xml.etree import ElementTree

from tracerig.model.result import Results
from tracerig.report.text import explain, label, printable, unreported


def junit(results: Results) -> bytes:
    tags = {"pass": None, "fail": "failure", "error": "error"} | (
        {"skipped": "failure"} if results.strict else {}
    )
    root = ElementTree.Element("testsuites", name="tracerig")
    ordered = sorted(results.results, key=lambda result: result.tracer)
    for tracer, group in itertools.groupby(ordered, key=lambda result: result.tracer):
        suite = ElementTree.SubElement(root, "testsuite", name=printable(tracer))
        for result in group:
            test = ElementTree.SubElement(
                suite,
                "testcase",
                classname=printable(tracer),
                name=printable(result.case),
                time=str(result.seconds),
            )
            if tag := tags.get(label(result), "skipped"):
                lines = explain(result, most=None) or [result.verdict]
                ElementTree.SubElement(test, tag, message=lines[0]).text = "\n".join(lines)
            checks = [f"{check.name} {check.verdict}: {check.detail}" for check in result.checks]
            ElementTree.SubElement(test, "system-out").text = printable(
                "\n".join([*checks, *result.notes, *unreported(result)])
            )
    if results.interrupted:
        suite = ElementTree.SubElement(root, "testsuite", name="tracerig")
        test = ElementTree.SubElement(suite, "testcase", classname="tracerig", name="run", time="0")
        ElementTree.SubElement(test, "error", message="interrupted before every case had ended")
    for element in (root, *root):
        _count(element)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _count(element: ElementTree.Element) -> None:
    for attribute, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{sum(float(test.attrib['time']) for test in element.iter('testcase')):.3f}")
