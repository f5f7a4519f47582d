"""Finished results as Markdown, terminal text, HTML, JSON and JUnit. Renderers decide nothing."""
