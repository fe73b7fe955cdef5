"""Censoring operators, event labels, encodings and requested quantities in the command."""

import json
import shlex
from math import exp, log
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

from thetahat.cli import main


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(line, content=""):
        """Return the JSON output, or the error message."""
        Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            main([*shlex.split(line), "--json"])
        except SystemExit:
            return capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run_command


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("--values '1.5 2.5 6+'", ""),
        ("--values '1.5, 2.5, > 6'", ""),
        ("--values '1,5 2,5 ≥6,0' --decimal ,", ""),
        ("data.csv", "x\n1,5\n2,5\n>= 6,0\n"),
        ("data.csv", "site x\na 1.5\nb 2.5\nc > 6\n"),
        ("data.csv --event e", "x,e\n1.5,Y\n2.5,y\n4+,N\n2,n\n9,\n"),
        ("data.csv --weights w", "x,w\n2,2\n>3,2\n"),
        ("data.csv --event state=F", "x,state\n1.5,F\n2.5,f\n4,S\n2,None\n9,\n"),
        ("data.csv --event status=2", "x,status\n1.5,2.0\n2.5,2\n6,1\n"),
    ],
)
def test_right_censoring(run_command, options, content):
    assert run_command(f"fit exponential {options}", content)["params"] == approx({"rate": 2 / 10})


@pytest.mark.parametrize("options", ["--column x", "--column x --event detected"])
def test_left_censoring(run_command, options):
    fit = run_command(f"fit exponential data.csv {options}", "x,detected\n<0.5,0\n≤ 0.5,0\n1,1\n2,1\n")
    rate = optimize.brentq(lambda rate: 2 / rate - 3 + 1 / (exp(rate / 2) - 1), 0.1, 9)
    assert fit["params"] == approx({"rate": rate})
    assert fit["notes"] == ["Rows read as censored: 2 left-censored (< or ≤)."]


def format_qualified_rows(header, template, code, other_code=""):
    """Two values below 0.5, and the exact values 1 and 2."""
    rows = [(0.5, code), (0.5, code), (1, ""), (2, other_code)]
    return "\n".join([header, *(template.format(x=x, code=code) for x, code in rows)])


@pytest.mark.parametrize(
    ("header", "template", "codes", "options"),
    [
        ("x,qualifier", "{x},{code}", ["U", "J"], ""),
        ("Flag,x", "{code},{x}", ["nd"], ""),
        ("op,x", "{code},{x}", ["<", "="], ""),
        ("site,,x", "A,{code},{x}", ["<"], ""),
        ("year,x,flag", "2020,{x},{code}", ["<LOD"], "--column x"),
        ("site_no\tremark_cd\tresult_va\tdepth", "01\t{code}\t{x}\t3", ["<", "E"], "--column result_va"),
        ("14_00060,14_00060_cd,15_00065,15_00065_cd", "{x},{code},7,A:>", ["A:<", "A"], "--column 14_00060"),
        ("r00618,p00618,r00608,p00608", "{code},{x},<,7", ["<"], "--column p00618"),
        ("Lead (ug/L),Lead MDL,LeadQual,Zinc", "{x},0.5,{code},7", ["UJ"], "--column 'lead (ug/l)'"),
        ("peak_va\tpeak_cd\tgage_ht\tgage_ht_cd", "{x}\t{code}\t7.25\t4", ["2,4", "6"], "--column peak_va"),
        ("peak_va,peak_cd", "{x},{code}", ["4.0", "2.0"], "--column peak_va"),
        ("x,flag", "{x},{code}", ["UB*"], ""),
        ("x,relation", "{x},{code}", ["'<'", "'='"], ""),
        ("x,detected", "{x},{code}", ["N", "Y"], "--qualifier detected=n"),
        ("x,censored", "{x},{code}", ["1", "0"], "--qualifier censored=1"),
        ("x,y,flag", "{x},7,{code}", ["BDL"], "--column x --qualifier FLAG"),
    ],
)
def test_qualifier_marks_left_censored_values(run_command, header, template, codes, options):
    fit = run_command(f"fit exponential data.csv {options}", format_qualified_rows(header, template, *codes))
    rate = optimize.brentq(lambda rate: 2 / rate - 3 + 1 / (exp(rate / 2) - 1), 0.1, 9)
    assert fit["params"] == approx({"rate": rate})
    assert "qualifier" in fit["notes"][0] and "2 left-censored" in fit["notes"][1]


@pytest.mark.parametrize(
    ("header", "template", "codes", "options"),
    [
        ("x,flag", "{x},{code}", ["<"], "--qualifier none"),
        ("x,zinc,zinc_flag", "{x},7,{code}", ["<"], ""),
        ("x,zinc", "{x},{code}", ["ND", "1.5"], ""),
        ("x,state_cd", "{x},{code}", ["ND", "SD"], ""),
        ("x,sex", "{x},{code}", ["U", "F"], ""),
        ("x,age", "{x},{code}", ["<18", ">65"], ""),
        ("x,flag", "{x},{code}", ["4", "E"], ""),
        ("x,virus_detected", "{x},{code}", ["Y", "N"], ""),
    ],
)
def test_other_columns_do_not_censor(run_command, header, template, codes, options):
    fit = run_command(f"fit exponential data.csv --column x {options}", format_qualified_rows(header, template, *codes))
    assert (fit["params"], fit["notes"]) == (approx({"rate": 1}), [])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y,flag\n1,2,<\n3,4,\n", "", '--qualifier "flag". If not, give --qualifier none'),
        ("x,result,flag\n1,2,<\n3,4,\n", "", "could mark censored values of 'x'"),
        ("x,status\n1,ND\n3,\n", "", "could mark censored values of 'x'"),
        ("x,comment\n1,below detection limit\n3,turbid\n", "", "could mark censored values of 'x'"),
        ("x,flag,remark\n1,<,\n3,,U\n", "", "'flag', 'remark' could mark"),
        ("x,flag\n0.25,<0.5\n3,\n", "", "unknown codes '<0.5'"),
        ("x,censored\n1,TRUE\n3,FALSE\n", "", '--event "censored=LABEL"'),
        ("x,x_detect_flag\n1,N\n3,Y\n", "", '--qualifier "x_detect_flag=LABEL"'),
        ("x,flag\n,<\n3,\n", "", "no limit: 1 row, line 2"),
        ("x,flag\n0,ND\n3,\n", "", "no limit: 1 row, line 2"),
        ("x,flag\n>1,<\n3,\n", "", "differ in the direction"),
        ("x,found\n1,N\n3,Y\n", "--qualifier found", "no censoring code"),
    ],
)
def test_unclear_qualifiers_are_rejected(run_command, content, options, message):
    assert message in run_command(f"fit exponential data.csv --column x {options}", content)


def test_usgs_peak_code_8_is_right_censored_in_each_group(run_command):
    content = "site_no\tpeak_va\tpeak_cd\n1\t1\t\n1\t3\t8\n2\t2\t2\n2\t8\t8\n"
    result = run_command("fit exponential data.csv --column peak_va --by site_no", content)
    assert [group["rate"] for group in result["groups"]] == approx([1 / 4, 1 / 10])


@pytest.mark.parametrize("code", ["7", "2,7", "7,8", "O"])
def test_usgs_peaks_outside_systematic_record_are_excluded(run_command, code):
    fit = run_command("fit exponential data.csv --column peak_va", f"peak_va\tpeak_cd\n90\t{code}\n1\t\n3\t2\n")
    assert (fit["n"], fit["params"]) == (2, approx({"rate": 1 / 2}))
    assert any("systematic record" in note for note in fit["notes"])


def test_censored_covariate_is_rejected(run_command):
    command = "fit normal data.csv --column x --formula mu=zinc"
    content = "x,zinc,zinc_flag\n1,1,<\n3,1,<\n4,2,\n6,2,J\n"
    assert "'zinc_flag' marks censored values of the covariate 'zinc'" in run_command(command, content)
    assert run_command(f"{command} --qualifier none", content)["params"]["mu.zinc"] == approx(3)
    assert run_command(command, content.replace("<", "J"))["params"]["mu.zinc"] == approx(3)


def test_censoring_with_groups_and_formulas(run_command):
    content = "x,site\n1,a\n3+,a\n2,b\n>8,b\n"
    result = run_command("fit exponential data.csv --by site", content)
    assert [group["rate"] for group in result["groups"]] == approx([1 / 4, 1 / 10])
    assert "2 right-censored" in result["notes"][0]
    fit = run_command("fit exponential data.csv --formula rate=site", content)
    assert fit["loglik"] == approx(log(1 / 4) + log(1 / 10) - 2)


@pytest.mark.parametrize("command", ["fit poisson", "compare --family poisson", "compare"])
def test_strict_inequalities_of_counts(run_command, command):
    result = run_command(f"{command} --values '<2 2 3 2 >=5 >5 <=2'")
    fit = result if "params" in result else next(row for row in result["ranking"] if row["family"] == "poisson")
    poisson = stats.poisson(fit["params"]["rate"])
    expected = poisson.logpmf([2, 3, 2]).sum() + poisson.logcdf([1, 2]).sum() + poisson.logsf([4, 5]).sum()
    assert fit["loglik"] == approx(expected)


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("fit poisson --values '1 2 5+'", "", "trailing + is ambiguous"),
        ("fit exponential --values '1,5+ 2,5+'", "", "--decimal"),
        ("fit exponential data.csv --event e", "x,e\n1,1\n>2,1\n", "line 3, which has >2 and event 1"),
        ("fit exponential data.csv --event e", "x,e\n<1,0\n2,0\n3,1\n", "direction of censoring"),
        ("fit exponential data.csv --event e", "x,e\n1,2\n>2,0\n", "event must be 1"),
        ("fit exponential data.csv --weights w", "x,w\n1,1\n2,>2\n", "Only the values in --column"),
        ("fit exponential data.csv --event e", "x,e\n1,F\n2,S\n", '--event "e=LABEL"'),
        ("fit exponential data.csv --event e=X", "x,e\n1,F\n2,S\n", "Its labels are 'F', 'S'"),
        ("fit exponential data.csv --event e=F", "x,e\n1,F\n2,\n", "censored or unknown"),
        ("fit exponential data.csv --column часы", "часы\n1\n".encode("cp1251"), "--encoding"),
        ("fit exponential data.csv --encoding utf-8", "часы\n1\n".encode("cp1251"), "cannot be decoded"),
        ("fit exponential data.csv --encoding unknown", "x\n1\n", "cannot be decoded"),
        ("fit exponential data.csv --weights w --covariance sandwich", "x,w\n1,2\n2,3\n", "--weight-type sampling"),
    ],
)
def test_errors_name_the_cause(run_command, line, content, message):
    assert message in run_command(line, content)


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("fit binomial --values '1 2'", "", "as in --fixed trials=10."),
        ("fit exponential data.csv --event e", "x,e\n1,1\n2,2\n", '--event "COLUMN=2".'),
        ("fit exponential data.csv --formula rate=z --quantile 0.5", "x,z\n1,1\n2,2\n4,1\n", "--at z=VALUE."),
        (
            "compare --family binomial --values '1 2'",
            "",
            "binomial: binomial needs its number of trials, as in --fixed",
        ),
    ],
)
def test_errors_refer_to_options(run_command, line, content, message):
    assert message in run_command(line, content)


def test_notes_and_failures_refer_to_options(run_command):
    assert any("--kind continuous" in note for note in run_command("compare --values '1 2 2 4'")["notes"])
    failures = run_command("compare --family poisson --family binomial --values '1 2 2 4'")["failures"]
    assert "--fixed trials=10" in failures["binomial"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x,g\n1,a\n,a\n2,\n-1,b\n", "", ["2 rows with missing values were left out."]),
        ("x,g,w\n1,a,2\n3,a,0\n", "--weights w", []),
        (
            "x,g,w\n1,a,2\n,a,3\n",
            "--weights w",
            ["Rows with missing values were left out. n is the total weight of the rest."],
        ),
    ],
)
def test_groups_note_dropped_rows(run_command, content, options, expected):
    assert run_command(f"fit exponential data.csv --column x --by g {options}", content)["notes"] == expected


def test_group_quantiles_at_covariate_values(run_command):
    line = "fit exponential data.csv --column x --by g --formula rate=z --quantile 0.5"
    content = "x,z,g\n1,a,1\n3,a,1\n5,b,1\n6,a,2\n7,b,2\n9,b,2\n"
    groups = run_command(f"{line} --at z=a", content)["groups"]
    assert [group["quantile_0.5"] for group in groups] == approx([2 * log(2), 6 * log(2)])
    assert "--at z=VALUE" in run_command(line, content)


def test_encoding(run_command):
    content = "x,plant\n1,Север\n2,Юг\n".encode("cp1251")
    assert "--encoding" in run_command("fit exponential data.csv --by plant", content)["notes"][0]
    assert run_command("fit exponential data.csv", content)["notes"] == []
    result = run_command("fit exponential data.csv --by plant --encoding cp1251", content)
    assert ([group["plant"] for group in result["groups"]], result["notes"]) == (["Север", "Юг"], [])


def test_weight_type(run_command):
    line = "fit exponential data.csv --weights w --covariance sandwich --weight-type"
    frequency, sampling = (run_command(f"{line} {kind}", "x,w\n1,4\n3,4\n") for kind in ("frequency", "sampling"))
    assert sampling["se"]["rate"] == approx(2 * frequency["se"]["rate"])


def test_output_holds_requested_quantities(run_command):
    run_command("fit exponential --values '1 3' --quantile 0.5 --return-period 10 --estimate 1/rate --output fit.csv")
    table = pd.read_csv("fit.csv")
    assert table.estimate.tolist() == approx([0.5, 2 * log(2), 2 * log(10), 2])
    assert "quantile" in table.parameter[1]
