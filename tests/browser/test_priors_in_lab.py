from playwright.sync_api import expect

EGF_ERK = """
examples, conditions = tk.examples, tk.examples.EGF_ERK_CONDITIONS
data = tk.synthetic_data(examples.model("egf_erk"), examples.EGF_ERK_TIMES, conditions, seed=0)
problem = tk.Problem(examples.egf_erk_as_published(), data, conditions)
board = tk.PriorsDashboard(problem)"""


def test_the_posterior_follows_a_slider(lab):
    lab.show(EGF_ERK)
    expect(lab.board).to_contain_text("18 parameters from 364 measurements")
    lab.drag("κ₀", -8)
    lab.until("len(board.priors) == 9")
    expect(lab.board).to_contain_text("In use: Arrhenius(")
    lab.photograph("priors")

    before = lab.value("float(board.fit.values['k1'])")
    lab.choose("for", "k1")
    for label, value in [("λ", 0.1), ("κ₀", -12)]:
        lab.type(label, value)
    lab.until("board.priors['k1'].kappa0 == -12")
    assert lab.value("float(board.fit.values['k1'])") < before / 2
    assert lab.value("board.priors['k3'].kappa0") > -12
    lab.until_drawn(0, 1, lab.value("board.charts['curves'].traces[1]['y'][:20].tolist()"))
    lab.board.get_by_text("The same in Python").click()
    expect(lab.board.locator("pre")).to_contain_text("['k1'], tk.Arrhenius(kappa0=-12")

    lab.choose("given by", "min, max, mean")
    expect(lab.control("mean ln k")).to_contain_text("14.0")
    lab.type("mean ln k", -8)
    expect(lab.board.get_by_role("alert")).to_contain_text("no Arrhenius prior spans")
    lab.press("Restore my priors")
    expect(lab.board.get_by_role("alert")).to_have_count(0)


def test_sampling_runs_in_the_background_and_stops(lab):
    lab.show(EGF_ERK)
    lab.choose("method", "MEM")
    lab.type("draws", 5_000_000)
    lab.until("board.controls['draws'].value == 5_000_000")
    lab.press("Sample")
    expect(lab.board).to_contain_text("000 of 5,020,000")
    lab.press("Stop")
    expect(lab.board).to_contain_text("Stopped")
    lab.choose("method", "until converged")
    lab.press("Sample")
    expect(lab.board).to_contain_text("cycles balanced; converged")
    assert lab.value("board.fit.converged")
