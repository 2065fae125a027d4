"""The start page and the lessons, as a new user meets them."""

import nbformat
from playwright.sync_api import expect

from convlab.cli.lab import NOTEBOOKS
from convlab.site.pages import executed, page

CHAINS = NOTEBOOKS / "03-dilation-recovery.ipynb"


def test_the_start_page_steps_through_the_keras_model(lab):
    with lab.open(NOTEBOOKS / "00-start.ipynb") as notebook:
        first = notebook.bench(0).click("Step")
        expect(first.find(".cl-step")).to_contain_text("recover-dilation")
        expect(first.tab("Follow a cell").find(".cl-trails")).to_be_visible()

        bench, rules = notebook.bench(1), []
        while bench.root.get_by_role("button", name="Step", exact=True).is_enabled():
            card = bench.click("Step").find(".cl-step")
            expect(card.locator(".cl-badge.cl-good")).to_be_visible()
            rules.append(card.locator("h4").inner_text().split()[0])
        assert rules[:4] == ["tidy", *["recover-dilation"] * 3]
        assert {"fuse-bias", "fuse-activation"} <= set(rules[4:])
        expect(notebook.run(2)).to_contain_text(f"{len(rules)} steps so far")
        expect(notebook.cells.nth(2).locator(".cl-badge")).to_contain_text("close")
        assert notebook.errors == []


def assert_a_choice_reveals(tab):
    """On lesson 3, whose first question the following cells would give away."""
    card, heading = tab.locator(".cl-predict").first, tab.locator("h2", has_text="The rule")
    after = tab.locator(".jp-Cell", has=heading)
    expect(card).to_contain_text("What comes out?")
    expect(card.locator(".cl-reveal")).to_be_hidden()
    expect(after).to_have_css("filter", "blur(6px)")
    card.get_by_label("135, 357, 246, 468").check()
    expect(card.get_by_text("Not quite.")).to_be_visible()
    expect(card.get_by_text("Right.")).to_be_hidden()
    expect(card.locator("svg.cl-trails")).to_be_visible()
    expect(after).to_have_css("filter", "none")
    card.get_by_label("135, 246, 357, 468").check()
    expect(card.get_by_text("Right.")).to_be_visible()
    expect(tab.locator(".cl-reveal:visible")).to_have_count(1)


def test_run_all_spoils_no_prediction(lab):
    with lab.open(CHAINS) as notebook:
        notebook.command("notebook:run-all-cells")
        expect(notebook.page.locator(".cl-exercise", has_text="not answered")).to_have_count(3)
        assert_a_choice_reveals(notebook.page)
        assert notebook.errors == []


def test_a_choice_outlasts_shift_enter_a_new_run_and_a_reload(lab):
    active = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    with lab.open(NOTEBOOKS / "01-convolution.ipynb") as notebook:
        tab = notebook.page
        card = tab.locator(".cl-predict").first
        notebook.run(0)
        notebook.run(2)
        tab.keyboard.press("Shift+Enter")
        expect(card.get_by_label("345")).to_be_visible()
        tab.wait_for_function("!document.querySelector('.jp-InputPrompt').innerText.includes('*')")
        following = tab.evaluate(active)
        card.locator("label", has_text="345").click()
        expect(card.get_by_text("Right.")).to_be_visible()
        assert tab.evaluate(active) == following
        tab.keyboard.press("Shift+Enter")
        tab.wait_for_function(f"{active} === {following + 1}")
        expect(card.get_by_text("Right.")).to_be_visible()

        notebook.run(2)
        expect(card.get_by_label("345")).to_be_checked()
        notebook.command("docmanager:save")
        tab.reload()
        expect(card.get_by_text("Right.")).to_be_visible()
        card.get_by_text("Ask again").click()
        expect(card.locator(".cl-reveal")).to_be_hidden()
        assert tab.evaluate("localStorage.getItem('convlab prediction spelled-cell')") is None
        assert notebook.errors == []


def test_the_window_follows_the_pointer_and_an_exercise_answers(lab):
    with lab.open(NOTEBOOKS / "01-convolution.ipynb") as notebook:
        notebook.run(0)
        picture = notebook.run(1)
        expect(picture.locator(".cl-over:visible")).to_contain_text("y[0] = 3·1 + 1·2 + 4·(−1) = 1")
        picture.locator(".cl-stop > g").nth(8).hover()  # each output has its cell and an overlay
        expect(picture.locator(".cl-over:visible")).to_contain_text("y[4] = 5·1 + 9·2 + 2·(−1)")

        attempt = "def conv1d(x, w, stride, dilation):\n    return {}\ncourse.check(conv1d)"
        card = notebook.run(2, attempt.format("x[len(x)]"))
        expect(card).to_contain_text("stopped in the line return x[len(x)] with IndexError")
        solution = card.locator("pre")
        expect(solution).to_be_hidden()
        card.get_by_text("Solution").click()
        pasted = f"{solution.inner_text()}\ncourse.check(conv1d)"
        expect(notebook.run(2, pasted).locator(".cl-badge")).to_contain_text("right")


def test_an_exported_page_works_offline_and_without_scripts(lab, tmp_path):
    file = tmp_path / "lesson.html"
    file.write_text(
        page(executed(nbformat.read(CHAINS, 4), tmp_path, CHAINS.name), CHAINS.stem), "utf-8"
    )
    with lab.browser.new_context(offline=True, java_script_enabled=False) as context:
        tab, requested = context.new_page(), []
        tab.on("request", lambda request: requested.append(request.url))
        tab.goto(file.as_uri())
        assert_a_choice_reveals(tab)
        assert requested == [file.as_uri()]
