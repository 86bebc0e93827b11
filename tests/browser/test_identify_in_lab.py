import pytest
from playwright.sync_api import expect


def test_identifiability(lab):
    lab.show("board = tk.IdentifiabilityDashboard(tk.examples.epo_problem())")
    expect(lab.board).to_contain_text("The data determine 6 of 10")
    assert lab.value("sorted(board.result.groups[0])") == ["Bmax", "Epo", "kon", "scale"]
    lab.until_drawn(1, 0, lab.value("board.result.fits['Epo'].tolist()"))
    lab.photograph("identifiability")
    lab.type("at", 5)
    lab.until("board.controls['value'].value == 5")
    lab.press("Fix and rerun")
    expect(lab.board).to_contain_text("The data determine 9 of 9")
    assert lab.value("float(board.result.verdicts['value']['Bmax'])") == pytest.approx(
        516, rel=0.05
    )
    lab.press("Undo")
    expect(lab.board).to_contain_text("The data determine 6 of 10")


def test_design(lab):
    lab.show(
        "e = tk.examples\n"
        "board = tk.DesignDashboard(e.model('egf_erk'), e.EGF_ERK_CONDITIONS, e.EGF_ERK_TIMES)"
    )
    first = lab.value("board.design.d_criterion")
    expect(lab.board).to_contain_text(f"D = {first:.2f}")
    lab.type("sample 3", 5)
    lab.until("board.design.times['control'][-1] > 4.9")
    moved = lab.value("board.design.d_criterion")
    assert moved > first
    expect(lab.board).to_contain_text(f"D = {moved:.2f}")
    lab.photograph("design")
    lab.press("Find the best times")
    lab.until(f"board.design.d_criterion < {first - 0.05}")
    expect(lab.board).to_contain_text(f"D = {lab.value('board.design.d_criterion'):.2f}")
