"""Renders self-contained HTML and SVG: the printable report, the dashboard and the trend chart."""
