"""Plain templates skip Jinja for speed, and must render as Jinja would."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refbot.core.errors import UsageError
from refbot.core.templates import Template

# Any statement makes the whole template go through Jinja. This one writes nothing.
FORCE_JINJA = "{% if false %}{% endif %}"

fragments = st.sampled_from(
    [
        *("{{ a }}", "{{b}}", "{{- a -}}", "{{\nb\n}}", "{{ (a) }}", "{{ Order_id }}"),
        *("{# note #}", "{#- note -#}", "{% raw %}{{ a }}{% endraw %}"),
        *("text", " ", "\t", "\n", "\r\n", "\r", "{ ", "}}", "<&>", "é\u2028"),
    ]
)
sources = st.lists(fragments, max_size=8).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.floats(-2, 2) | st.text(max_size=4) | fragments,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(sources, st.fixed_dictionaries({"a": values, "b": values, "order id": values}))
def test_a_plain_template_renders_as_jinja_does(source, variables):
    plain, jinja = Template(source, "prompt.md"), Template(FORCE_JINJA + source, "prompt.md")
    assert (jinja.is_plain, plain.names) == (False, jinja.names)
    assert plain.render(variables) == jinja.render(variables)


@given(
    st.lists(st.sampled_from(["{{ a }}", "{{b}}", "{{ none }}", "{{ dict }}", "{", "}", "\n", "\x85", " "])).map(
        "".join
    )
)
def test_stray_braces_and_jinjas_own_names_are_read_as_jinja_reads_them(source):
    def outcome(text):
        try:
            template = Template(text, "prompt.md")
            return template.names, template.render({"a": "1", "b": "2", "dict": "3"})
        except UsageError as error:
            return str(error)

    assert outcome(source) == outcome(FORCE_JINJA + source)


@pytest.mark.parametrize("prefix", ["", FORCE_JINJA])
def test_both_renderers_name_a_missing_variable(prefix):
    with pytest.raises(UsageError, match=r"the variable `mesage` is undefined\. Did you mean `message`"):
        Template(prefix + "{{ mesage }}", "prompt.md").render({"message": "Hello"})
