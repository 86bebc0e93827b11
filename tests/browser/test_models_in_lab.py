import pytest
from playwright.sync_api import expect


def click_point(lab, chart, trace, point):
    """Click a marker. plotly gives a click to the point whose label it shows, so wait for that."""
    plot = lab.board.locator(".js-plotly-plot").nth(chart)
    marker = plot.locator(".scatterlayer .trace").nth(trace).locator(".point").nth(point)
    lab.page.wait_for_timeout(400)  # two clicks within 300 ms are a double click
    for _ in range(50):  # a redraw may move the marker, or end the hover
        lab.page.mouse.move(0, 0)
        marker.hover(force=True)
        lab.page.wait_for_timeout(200)
        if plot.evaluate("plot => plot._hoverdata?.[0]?.pointNumber") == point:
            lab.page.mouse.down()
            return lab.page.mouse.up()
    pytest.fail(f"point {point} never showed its label")


def test_cycles(lab):
    lab.show("board = tk.CyclesDashboard(tk.examples.egf_erk_as_published())")
    expect(lab.board).to_contain_text("Inconsistent. Out of balance: 2 of 2 cycles")
    lab.photograph("cycles")
    assert lab.value("board.values") == {}, "drawing the sliders must not move them"
    lab.type("k1", 0.005)
    lab.until("board.values")
    assert lab.value("board.values") == {"k1": pytest.approx(0.005)}
    lab.until_drawn(0, 0, lab.value("board.charts['cycles'].traces[0]['y'].tolist()"))

    lab.board.get_by_title("lock k1", exact=True).first.click()
    lab.until("board.locked == {'k1'}")
    lab.press("Repair")
    expect(lab.board).to_contain_text("Consistent. In balance")
    expect(lab.board).to_contain_text("the entropy production is 0.")
    assert lab.value("board.network.parameters['k1']") == pytest.approx(0.005)
    assert lab.value("float(board.report.cycles['fold'].max())") == pytest.approx(1, abs=1e-6)


def test_simulation(lab):
    lab.show("board = tk.SimulationDashboard(tk.examples.model('binding_square'))")
    expect(lab.board).to_contain_text("stochastic runs, per volume")
    lab.photograph("simulation")
    before = lab.value("float(board.curves.sel(species='RA')[5])")
    lab.drag("kf_a", 20)
    lab.type("volume", 1e11)
    expect(lab.board).to_contain_text("the runs start with 35,000 molecules")
    assert lab.value("float(board.wait().curves.sel(species='RA')[5])") > before
    lab.until_drawn(
        0, 0, lab.value("(board.runs[0, :, 0] / board.controls['volume'].value).values.tolist()")
    )


def test_modules(lab):
    lab.show("board = tk.ModulesDashboard(tk.examples.model('red_cell'), as_written=True)")
    count = lab.value("len(board.modules)")
    expect(lab.board).to_contain_text(f"{count} modules.")
    click_point(lab, 1, 1, 0)
    expect(lab.board).to_contain_text(f"{count - 1} modules.")
    assert lab.value("len(board.modules)") == count - 1
    lab.press("Undo")
    expect(lab.board).to_contain_text(f"{count} modules.")

    lab.add_tag(0, "GSH")
    lab.add_tag(1, "PEP")
    expect(lab.board).to_contain_text("They are connected: GSH")
    lab.photograph("modules")
    lab.choose("a click fills", "D, given")
    lab.until("board.controls['pick'].value == 'given'")
    for name in ["NADPf", "NADPHf"]:
        click_point(
            lab,
            0,
            3,
            lab.value(f"list(tk.kig(tk.examples.model('red_cell'), True)).index({name!r})"),
        )
        expect(lab.board.get_by_role("button", name=f"{name} ×", exact=True)).to_be_visible()
    assert lab.value("board.controls['given'].value") == ["NADPf", "NADPHf"]
    expect(lab.board).to_contain_text("Yes. {GSH} and {PEP} are independent")

    lab.type("how many", 3)
    expect(lab.board.get_by_text("3 modules.", exact=True)).to_be_visible()
    lab.choose("species", "GSH")
    lab.type("to module", 7)
    lab.press("Copy")
    expect(lab.board.get_by_role("alert")).to_contain_text("there is no module 7")
    target = lab.value("['GSH' in m for m in board.modules.modules].index(False)")
    lab.type("to module", target)
    lab.press("Copy")
    lab.until(f"'GSH' in board.modules.modules[{target}]")


def test_modules_of_800_species(lab):
    lab.show(
        "lines = [f'X{i // 3} + X{i // 3 + 1} -> X{i}' for i in range(2, 800)]\n"
        "board = tk.ModulesDashboard(tk.parse_reactions('\\n'.join(lines)), 'clique')"
    )
    count = lab.value("len(board.modules)")
    click_point(lab, 1, 1, 100)
    expect(lab.board).to_contain_text(f"{count - 1} modules.")
    lab.type("how many", 12)
    expect(lab.board.get_by_text("12 modules.", exact=True)).to_be_visible()
    assert lab.value("len(frozenset().union(*board.modules.modules))") == 800


def test_names_stay_text(lab):
    name = "<b>A</b>"
    lab.show(f"""board = tk.ModulesDashboard(tk.parse_reactions('"{name}" <-> B\\nB <-> C'))""")
    lab.add_tag(0, name)
    lab.add_tag(1, "C")
    expect(lab.board).to_contain_text(f"They are connected: {name} - B - C.")
    expect(lab.board.locator(".textpoint").first).to_have_text(name)
