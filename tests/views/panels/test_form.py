import pytest

from flownb.model.errors import FlownbError
from flownb.model.params import Param, ParamsDict
from flownb.views.panels.form import Filled, read_form, run_form


@pytest.mark.parametrize(
    ("param", "control", "typed", "value"),
    [
        (Param("a"), 'type="text"', "007", "007"),
        (Param("a"), 'type="text"', "", ""),
        (Param("a", type=["string", "null"]), 'type="text"', "", None),
        (Param("2025-01-01", type="string", format="date"), 'type="date"', "2025-02-03", "2025-02-03"),
        (Param("a\nb"), "<textarea", "c\r\nd", "c\nd"),
        (Param(1, type="integer", minimum=0), 'step="1" min="0"', "-3", -3),
        (Param(1), 'step="any"', "0.25", 0.25),
        (Param(type="number"), "required", "1e3", 1000.0),
        (Param(False), 'type="checkbox"', "true", True),
        (Param(True), "checked", None, False),
        (Param(1, enum=[1, "1"]), "<select", '"1"', "1"),
        (Param(None), "<textarea", '{"a": [1]}', {"a": [1]}),
    ],
)
def test_each_kind_of_param_has_its_field_and_comes_back_with_its_type(param, control, typed, value):
    params = ParamsDict({"p": param})
    assert control in run_form(params, Filled())
    conf = read_form(params, [] if typed is None else [("param p", typed)])[1]
    assert conf == {"p": value} and type(conf["p"]) is type(value)


def test_untouched_params_stay_out_of_conf_and_one_may_be_called_date():
    params = ParamsDict({"date": "x", "n": 1.5, "on": False, "none": None})
    fields = [("date", "2025-03-10"), ("time", "06:00"), ("param date", "x"), ("param n", "1.5"), ("param none", "")]
    assert read_form(params, fields) == ("2025-03-10T06:00", {})


def test_a_time_needs_a_date():
    with pytest.raises(FlownbError, match="no date"):
        read_form(ParamsDict(), [("date", ""), ("time", "06:00")])


def test_other_conf_goes_beside_the_params():
    fields = [("conf", '{"limit": 10}'), ("param n", "2")]
    assert read_form(ParamsDict({"n": 1}), fields)[1] == {"limit": 10, "n": 2}
    for text in ("limit=10", "[10]"):
        with pytest.raises(FlownbError, match="JSON"):
            read_form(ParamsDict(), [("conf", text)])


def test_a_secret_default_is_masked_and_its_mask_never_becomes_the_value():
    params = ParamsDict({"db": {"password": "opensesame", "port": 1}})
    assert "opensesame" not in run_form(params, Filled())
    assert read_form(params, [("param db", '{"password": "***", "port": 1}')])[1] == {}
    with pytest.raises(FlownbError, match="in place of a secret"):
        read_form(params, [("param db", '{"password": "***", "port": 2}')])


def test_what_is_left_as_it_was_filled_comes_back_with_its_secrets():
    params = ParamsDict({"limit": Param(1), "api_key": Param("")})
    filled = Filled(conf={"limit": 3, "api_key": "opensesame", "password": "letmein-1"}, manual=True)
    page = run_form(params, filled)
    assert 'value="3"' in page and 'name="manual" checked' in page
    assert "opensesame" not in page and "letmein-1" not in page
    fields = {"param limit": "3", "param api_key": "***", "conf": '{"password": "***"}'}
    assert read_form(params, fields.items(), filled) == (None, filled.conf)
