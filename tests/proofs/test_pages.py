"""What people open a page for, in a browser: on a laptop and a phone, in light and dark."""

import json

import numpy as np
import pytest
from support import AWKWARD_PROBLEM, CONFIGS, cli, random_problem

import attncalc

SCREENS = {"laptop": (1366, 650, "light"), "phone": (375, 667, "dark")}
TROPHY = "The trophy doesn't fit in the suitcase because it is unbelievably big."


@pytest.fixture(params=SCREENS)
def opened(request, browser, folder):
    """Runs a command line, and opens its page. It may fetch nothing and complain of nothing."""
    width, height, scheme = SCREENS[request.param]
    page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
    address, events = (folder / "a.html").as_uri(), []
    page.on("request", lambda asked: asked.url == address or events.append(asked.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)

    def open_page(*arguments, **options):
        assert cli(*arguments, "--output", "a.html", **options).status == 0
        page.goto(address)
        return page

    yield open_page
    assert events == [] and page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def cell(page, step, index):
    return page.locator(f"main table[data-id='\"{step}\"'] tbody td").nth(index)


def is_in_sight(locator):
    return locator.evaluate(
        """(node) => {
            const { x, y, width, height } = node.getBoundingClientRect();
            return [1, height - 1].every((down) =>
                node.contains(document.elementFromPoint(x + width / 2, y + down)));
        }"""
    )


def test_a_cell_is_pinned_beside_its_sources(opened):
    page = opened("run", CONFIGS / "tiny.yaml", "--explain")
    cell(page, "scores", 2).click()  # see · I
    assert page.locator("#panel td button").all_inner_texts() == list("1111" + "1110")
    assert page.inner_text("#working").endswith("= 3") and is_in_sight(cell(page, "scores", 2))
    page.mouse.wheel(0, -300)
    page.mouse.move(100, 100)
    assert "S[see, I]" in page.inner_text("#panel h4")
    page.keyboard.press("Escape")
    assert not page.is_visible("#panel")


def test_the_trail_passes_concatenation_mask_and_split(opened):
    page = opened("run", CONFIGS / "multihead.yaml", "--step", "output")
    cell(page, "output", 2).click()
    for choice in (1, 0, 0, 0, 0, 0, 0, 0, 3):
        page.locator("#panel td button").nth(choice).click()
    assert page.locator(".trail small").all_inner_texts() == [
        "output",
        "context",
        *(f"head2.{name}" for name in ("context", "weights", "masked", "scaled", "scores", "q")),
        "q",
    ]
    assert "0.2177" in page.inner_text("#panel h4") and "given" in page.inner_text("#working")
    page.locator(".trail button").nth(4).click()
    assert page.locator(".trail li").count() == 4


def test_by_keyboard_with_the_pointer_at_rest(opened):
    page = opened("run", CONFIGS / "simple.yaml")
    cell(page, "x", 0).hover()
    cell(page, "scores", 0).focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#working").startswith("journey · starts = 0.55×0.57")
    for key in ("Escape", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#working").startswith("starts · starts")


EVERY_CELL = """(cells) => cells.map((cell) => {
    cell.click();
    const numbers = (figure) => [...figure.querySelectorAll("td button")].map((b) => b.textContent);
    const id = JSON.parse(cell.closest("table").dataset.id);
    const panel = document.getElementById("panel");
    const sources = [...panel.querySelectorAll("figure")].map(numbers);
    return [id, cell.textContent, sources, panel.textContent];
})"""


@pytest.mark.parametrize("seed", range(6))
def test_every_cell_follows_from_the_sources_that_are_shown(browser, folder, seed):
    from attncalc.writing import in_layout

    problem = cli("run", "--json", stdin=random_problem(seed, 3, 1)).json["problem"]
    problem = in_layout(problem | {"loss": "sum"}, ("in-out", "out-in", "columns")[seed % 3])
    cli("grad", "--decimals", 8, "--output", "a.html", stdin=problem)
    (page := browser.new_page()).goto((folder / "a.html").as_uri())
    about = json.loads(page.text_content("#explorer-data"))["matrices"]
    checked = 0
    for step, text, sources, said in page.locator(
        "main [data-id] tbody td:not(.total)"
    ).evaluate_all(EVERY_CELL):
        assert "not on this page" not in said and "left out" not in said
        if text in ("·", "-∞"):
            continue
        numbers = [[float(n.replace("·", "0").replace("∞", "inf")) for n in one] for one in sources]
        rules = [source[1:3] for source in about[step]["sources"]]
        if about[step]["arithmetic"] == "copied":
            assert numbers == [[float(text)]]
        elif (
            "·" in about[step]["formula"] and "tanh" not in said and all("all" in r for r in rules)
        ):
            left, right, *bias = numbers
            assert np.dot(left, right) + np.sum(bias) == pytest.approx(float(text), abs=1e-5), step
            checked += 1
    assert checked


def test_a_large_page_writes_its_products_itself(opened):
    x = np.arange(120).reshape(60, 2) % 7 - 3
    page = opened("run", stdin={"x": x})
    cell(page, "scores", 1).click()
    assert "(-3)×(-1) + (-2)×0 ≈ 3" in page.inner_text("#working")
    wide = page.locator(".wide").nth(1)
    assert wide.get_attribute("data-more").startswith("+")
    cell(page, "scores", 59).click()
    assert is_in_sight(wide.locator("tbody th").first) and not wide.get_attribute("data-more")


def test_contents_and_strong_weights(opened):
    page = opened("run", CONFIGS / "decoder.yaml")
    if not page.is_visible("#contents ul"):
        page.click("#contents summary")
    page.click("#contents a[href='#cross.weights']")
    assert is_in_sight(page.locator(":target"))
    lightness = (
        "(n) => getComputedStyle(n).backgroundColor.match(/\\d+/g).reduce((a, b) => a + +b, 0)"
    )
    paper = page.locator("body").evaluate(lightness)
    strong, weak = (cell(page, "weights", n).evaluate(lightness) for n in (4, 3))
    assert abs(strong - paper) > 300 > abs(weak - paper)


def test_tokens_stay_text_in_the_panel(opened):
    page = opened("run", stdin=AWKWARD_PROBLEM)
    cell(page, "scores", 3).click()
    assert "<script>a</script>" in page.inner_text("#working")


def test_training_fits_a_screen_and_has_a_slider(opened):
    page = opened("train", CONFIGS / "learning.yaml")
    assert all(is_in_sight(page.locator(one)) for one in (".curve", "#before", "#now", ".scale"))
    it_to_trophy = page.locator("#now tbody tr").nth(3).locator("td").first
    assert float(it_to_trophy.inner_text()) > 0.8
    page.locator("#step").press("Home")
    assert page.inner_text("#now table") == page.inner_text("#before table")


def test_the_head_in_which_it_looks_at_trophy(opened, folder):
    page = opened("model", "google-bert/bert-base-uncased", TROPHY)
    weights = attncalc.model("google-bert/bert-base-uncased", TROPHY).result
    links = weights[:, :, 11, 2]
    layer, head = np.unravel_index(links.argmax(), links.shape)
    assert page.locator("#maps canvas").count() == 144
    page.locator("#queries").get_by_role("button", name="it", exact=True).click()
    page.locator("#keys").get_by_role("button", name="trophy").click()
    page.locator("#ranking button").first.click()
    assert f"Layer {layer + 1}, head {head + 1}" in page.inner_text("dialog h3")
    link = page.locator("dialog .chosen td").nth(2)
    assert link.inner_text() == f"{links.max():.4f}" and is_in_sight(link)
    assert (folder / "a.html").stat().st_size < 2e6


def test_cross_attention_and_a_word_of_several_pieces(opened):
    source, name = "translate English to German: It is unbelievably big.", "google-t5/t5-small"
    words = (
        "--target",
        "Es ist unglaublich groß.",
        "--query",
        "unglaublich",
        "--key",
        "unbelievably",
    )
    found = cli("model", name, source, *words, "--json").json
    weights = attncalc.model(name, source, target=words[1]).result
    pieces = np.array(found["key_pieces"]) - 1
    best = weights[:, :, found["query"] - 1][..., pieces].sum(axis=-1).max()
    assert len(pieces) > 1 and found["heads"][0]["weight"] == pytest.approx(best)
    page = opened("model", name, source, *words)
    assert float(page.locator("#ranking span").nth(2).inner_text()) == pytest.approx(best, abs=5e-4)


def test_the_first_token_is_left_out_where_it_is_a_piece_of_a_word(opened):
    page = opened("model", "openai-community/gpt2", "Mira sold plum jam. Mira sold plum jam.")
    page.locator("#queries button").first.focus()
    for key in ["ArrowRight"] * 7 + ["Enter"]:
        page.keyboard.press(key)
    ranking = page.inner_text("#ranking")
    assert "→ jam" in ranking and "Mira (1)" not in ranking
    page.locator("#ranking button").first.click()
    assert page.locator("dialog tbody tr").first.locator("td").last.inner_text() == "·"


def test_gpt2s_induction_heads():
    """Those of Wang et al. (2022), Interpretability in the Wild, which counts from 0."""
    text = "Mr and Mrs Dursley of number four were proud. " * 2
    heads = cli("model", "openai-community/gpt2", text.strip(), "--json").json["heads"]
    found = {(h["layer"] - 1, h["head"] - 1) for h in heads if h["speciality"] == "induction"}
    assert {(5, 5), (6, 9)} <= found and len(found) < 10
