"""Input that would use up the time or the memory is refused, with the name of the limit."""

import resource

import pytest

from refbot.core.errors import UsageError
from refbot.core.templates import Template

START = "{% set a = message %}"


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cases.csv", lambda: "message,expected\n" + "a,b\n" * 7_000_000, "200,000 cases at most"),
        ("cases.csv", lambda: "," * 21_000_000, "20,000,000 cells at most"),
        ("refbot.yml", lambda: f"a: &a {'x' * 100_000}\nb: [{'*a,' * 60_000}]", "100,000,000 characters"),
        ("prompt.md", lambda: "{{ message | center(3000000000) }}", "5,000,000 characters"),
    ],
    ids=["rows", "cells", "aliases", "template"],
)
@pytest.mark.slow
def test_a_huge_input_is_refused_within_2_gb(project, name, content, message):
    project.write({name: content()})
    process = project.start("validate", preexec_fn=cap_memory)
    assert message in " ".join(" ".join(process.communicate()).split())
    assert process.returncode == 64


@pytest.mark.parametrize(
    "source",
    [
        "{% for x in message %}" * 5 + "{% endfor %}" * 5,
        START + "{% set a = a ~ a %}" * 30,
        START + "{% set a = a + a %}" * 30,
        START + "{% set a %}{{ a }}{{ a }}{% endset %}" * 30,
        START + "{% set a = a * 9000 %}" + "{% set a = [a, a] %}" * 30,
        START + "{% set a = a.replace('x', a) %}" * 5,
        START + "{% set a = a | join(a) %}" * 5,
        "{% set n = 3 %}" + "{% set n = n * n %}" * 40,
        "{{ 'x'.center(3000000000) }}",
        "{{ '%3000000000s' % message }}",
        "{{ '{:3000000000}'.format(message) }}",
        "{{ message | indent(3000000000) }}",
    ],
    ids=lambda source: source[-40:],
)
def test_a_template_cannot_grow_without_end(source):
    with pytest.raises(UsageError, match=r"prompt\.md: .* the limit of"):
        Template(source, "prompt.md").render({"message": "x" * 100})


def test_the_limits_leave_an_ordinary_template_as_it_is():
    source = (
        "{% macro row(k, v) %}{{ k ~ '=' ~ v }}{% endmacro %}"
        "{% for k, v in d.items() %}{{ row(k, v) }}/{{ loop.length }} {% else %}none{% endfor %}"
        "{{ d | map('upper') | join(', ') }} {{ '-'.join(d) }} {{ '%03d' % (1 + 2) }} {{ '{:>3}'.format('a') }}"
        " {{ ['a'] + ['b'] }} {{ d | tojson }} {{ missing | default('x') | replace('x', 'y') }}"
    )
    expected = 'a=1/2 b=2/2 A, B a-b 003   a ["a", "b"] {"a": 1, "b": 2} y'
    assert Template(source, "prompt.md").render({"d": {"a": 1, "b": 2}}) == expected
