import pytest

from flake_orch.files.templates import jinja

FORMS = ["{{ wh }}", "{{wh | lower}}", "<% wh %>", "<% ctx.env.wh %>", "&wh", "&{WH}", "&{{wh}}", "${wh}"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_filled_in(read, form):
    project = read(f"CREATE TASK t WAREHOUSE = {form} AS SELECT '{form}'", variables={"wh": "big"})
    assert (project.diagnostics, project.tasks[0].warehouse, project.tasks[0].body) == (
        (),
        "BIG",
        "SELECT 'big'",
    )


@pytest.mark.parametrize("form", FORMS)
def test_an_unnamed_one_is_an_error_but_the_task_is_listed(read, form):
    project = read(f"-- {form}\nCREATE TASK t WAREHOUSE = {form} AS SELECT 1")
    [found] = project.diagnostics
    assert (found.code, found.source.line, "--var wh=" in found.message.lower()) == ("placeholder", 2, True)
    assert len(project.tasks) == 1


@pytest.mark.parametrize("form", [*FORMS, '{{"a": {{1}} }}', "{%x%", "{# x #}", "AT&T && x"])
def test_in_a_string_or_comment_it_stays_text(read, form):
    body = f"SELECT '{form}', /* {form} */ $$ {form}\r\n$$ -- {form}\n, 1"
    project = read(f"CREATE TASK {{{{ name }}}} AS {body}", variables={"name": "t"})
    assert (project.diagnostics, project.tasks[0].body) == ((), body)


def test_one_inside_identifier_is_a_name(read):
    assert [each.code for each in read("CREATE TASK IDENTIFIER('&{db}.s.t') AS SELECT 1").diagnostics] == [
        "placeholder"
    ]


def test_a_value_is_not_filled_in_again(read):
    variables = {"a": "{{ b }} &b", "b": "{{ a }}"}
    project = read("CREATE TASK t AS SELECT '&a', '{{ b }}', $$ `${a}` $$", variables=variables)
    assert project.tasks[0].body == "SELECT '{{ b }} &b', '{{ a }}', $$ `${a}` $$"


def test_loops_keep_the_lines_of_the_file(read):
    project = read(
        {
            "macros.j2": "{% macro every(n) %}'{{ n }} MINUTE'{% endmacro %}",
            "a.sql": """{# it's a
                remark #}{% from 'macros.j2' import every %}
                {%- for name in ['a', 'b'] %}
                CREATE TASK {{ name }} SCHEDULE = {{ every(loop.index) }}
                AS SELECT '{{ name }}';
                {% endfor %}
                {% if absent is defined %} DROP TASK a; {% endif %}
                CREATE TASK {{ absent | default('c') }} AS SELECT 'c';""",
        }
    )
    assert project.diagnostics == ()
    assert [(each.body[-2], each.defined_at.line, each.body_at.line) for each in project.tasks] == [
        ("a", 4, 5),
        ("b", 4, 5),
        ("c", 8, 8),
    ]
    assert project.task("b").schedule.seconds == 120


def test_an_unnamed_variable_decides_nothing_silently(read):
    [found] = read("\n{% if env == 'prod' %} CREATE TASK t AS SELECT 1; {% endif %}").diagnostics
    assert (found.code, found.source.line) == ("placeholder", 2)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "limit"),
        ("{{ 'x' * 10 ** 10 }}", "limit"),
        ("{{ 9 ** (9 ** 9) }}", "limit"),
        ("{{ 'x'.ljust(10 ** 10) }}", "limit"),
        ("{{ ('x\\n' * 9999) | indent(10 ** 6) }}", "limit"),
        ("{{ '%9999999999d' % 1 }}", "limit"),
        ("{{ '%*d' | format(10 ** 10, 1) }}", "limit"),
        ("{{ '{:>9999999999}'.format(1) }}", "limit"),
        ("{{ '{0:{1}}'.format(1, 10 ** 10) }}", "limit"),
        ("{{ ('x' * 99999) | replace('x', 'y' * 99999) }}", "limit"),
        ("{{ range(99999) | join('y' * 99999) }}", "limit"),
        ("{{ [1] | batch(10 ** 10, 0) | list }}", "limit"),
        ("{% set a = ['x' * 9999] %}" + "{% set a = [a, a, a, a] %}" * 20 + "{{ a }}", "limit"),
        (
            "{% set x = 'x' * 99999 %}{% set a %}{% for _ in range(999) %}{{ x }}{% endfor %}{% endset %}",
            "limit",
        ),
        ("{% set a = 'x' %}" + "{% set a = a ~ a %}" * 40, "limit"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion"),
        ("{% include '../outside.sql' %}", "cannot find"),
        ("{% if x %}", "endif"),
        ("{{ 1 / 0 }}", "zero"),
    ],
)
def test_a_template_is_held_within_limits(read, monkeypatch, template, cause):
    monkeypatch.setattr(jinja, "MAX_STEPS", 5000)
    [found] = read("\n" + template).diagnostics
    assert (found.code, found.source.line, cause in found.message) == ("template", 2, True)


def test_schemachange_configuration(read, monkeypatch):
    monkeypatch.setenv("TEST_STAGE", "dev")
    config = """
        snowflake-database: {{ env_var('TEST_STAGE') }}_db
        vars:
          wh: '{{ env_var("TEST_STAGE") }}_wh'
          url: {{ env_var('TEST_UNSET') }}
          task: t
    """
    script = "CREATE TASK {{ task }} WAREHOUSE = {{ wh }} AS\nSELECT {{ url }}"
    project = read({"schemachange-config.yml": config, "V1__a.sql": script}, database=None)
    assert (str(project.tasks[0].name), project.tasks[0].warehouse) == ("DEV_DB.S.T", "DEV_WH")
    assert ["--var url=" in each.message for each in project.diagnostics] == [True]


def test_plain_placeholders_are_held_within_the_limit(read):
    found = read("!define a=x\n" + "!define a=&a&a&a&a&a&a&a&a&a&a\n" * 8).diagnostics
    assert "limit" in found[0].message


def test_ordinary_formatting_is_within_the_limits(read):
    tags = "{{ '%03d' % 7 }} {{ '{:>3}{}'.format(1, 20270301000) }} "
    tags += "{{ [1, 2] | map('string') | join(',') | indent(2) }}"
    assert read(f"CREATE TASK t AS SELECT {tags}").tasks[0].body == "SELECT 007   120270301000 1,2"


def test_a_dcm_manifest_gives_variables_and_macros(read):
    manifest = """
        type: DCM_PROJECT
        default_target: dev
        targets: {DEV: {templating_config: small}, PROD: {templating_config: LARGE}}
        templating:
          defaults: {name: a, wh: {name: w, minutes: 5}}
          configurations: {SMALL: {wh: {minutes: 9}}, LARGE: {name: z}}
    """
    files = {
        "manifest.yml": manifest,
        "sources/macros/all.sql": "{% macro every(n) -%}\nSCHEDULE = '{{ n }} MINUTE'\n{%- endmacro %}",
        "sources/definitions/t.sql": "\nDEFINE TASK {{ name }} WAREHOUSE = {{ wh.name }} "
        "{{ every(wh.minutes) }} AS SELECT 1;",
        "out/plan/t.sql": "DEFINE TASK rendered AS SELECT 1;",
    }
    project = read(files)
    [task] = project.tasks
    assert (task.name.name, task.warehouse, task.schedule.seconds, task.defined_at.line) == ("A", "W", 540, 2)
    assert project.diagnostics == ()
    assert read(files, variables={"name": "b"}).tasks[0].name.name == "B"


def test_a_template_that_a_procedure_holds_is_its_own(read):
    body = "SELECT $$ {% for row in rows %}{{ row }}{% endfor %} $$"
    project = read("CREATE TASK {{ name }} AS " + body, variables={"name": "t"})
    assert (project.diagnostics, project.tasks[0].body) == ((), body)
    project = read("CREATE TASK t AS " + body, variables={"rows": [1, 2]})
    assert project.tasks[0].body == "SELECT $$ 12 $$"
