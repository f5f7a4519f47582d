"""Turns a finished outcome into reports.

`build.py` chooses what to show, and returns the `Report` of `model.py`. To add a case list or another section, see
`sections.py`. The renderers (`markdown/`, `html/`, `terminal.py`, `json.py`, `junit.py` and `annotations.py`) only
lay that model out and escape it. The HTML report also lists every case.
"""
