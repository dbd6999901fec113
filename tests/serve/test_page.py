import pytest

from benchmarks.serving.homes import add_slide_task, add_twin
from pathcamp_registry import Registry
from tests.serve.endpoints import ask, features_of, png, slide, without_ray
from tests.tiny import PROMPTS

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"


def drop(page, name, content):
    script = """([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
    }"""
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(script, [name, list(content)])})


def shows(page, text):
    page.locator("#answer:visible #text", has_text=text).wait_for()
    return page.inner_text("#answer")


def test_a_tile_is_dropped_and_a_question_picked_or_typed(lab, page):
    with without_ray() as http:
        page.goto(str(http.base_url))
        drop(page, "dark.png", png("lung", "dark"))
        page.get_by_role("button", name=PROMPTS["lung"]).click()
        shown = shows(page, "adenocarcinoma")
        [answer] = ask(http, png("lung", "dark"), task="lung")
        assert "lung@1" in shown
        assert all(f"{probability:.1%}" in shown for probability in answer["probabilities"].values())

        page.set_input_files("#file", {"name": "colon.png", "mimeType": "image/png", "buffer": png("colon")})
        assert "unlike the tiles that lung was trained on" in shows(page, "An unfamiliar image")
        page.fill("#question", "The HER2 status of this kidney tissue is")
        assert page.is_hidden("#answer")
        page.press("#question", "Enter")
        assert "Nearest" in shows(page, "No task answers this")


def test_a_feature_file_is_dropped(lab, page, tmp_path):
    with Registry() as registry:
        add_slide_task(registry, "lung", "whole", 2)
        features = features_of(slide(tmp_path / "a.svs"), registry)
    with without_ray() as http:
        page.goto(str(http.base_url))
        page.set_input_files("#file", features)
        page.get_by_role("button", name="whole · slides").click()
        assert "whole@1" in shows(page, ask(http, features.read_bytes(), task="whole")[0]["text"])


def test_text_stays_text_and_a_token_is_given_as_the_password(lab, page, monkeypatch):
    monkeypatch.setenv("PATHCAMP_TOKEN", "sesame")
    with Registry() as registry:
        add_twin(registry, "lung", name="markup", prompt=MARKUP, labels={"a": f"{MARKUP} a", "b": f"{MARKUP} b"})
    with without_ray() as http:
        page.set_extra_http_headers({"authorization": "Basic OnNlc2FtZQ=="})
        page.goto(str(http.base_url))
        drop(page, MARKUP, png())
        page.get_by_role("button", name=MARKUP).last.click()
        assert shows(page, MARKUP).count(MARKUP) >= 4
        assert page.locator("img").count() == 1


def test_a_refused_request_is_explained(lab, page, monkeypatch):
    monkeypatch.setenv("PATHCAMP_MAX_REQUEST_MB", "0.001")
    with without_ray() as http:
        page.goto(str(http.base_url))
        drop(page, "a.png", png())
        page.get_by_role("button", name=PROMPTS["lung"]).click()
        assert "larger than the limit" in page.get_by_role("alert").inner_text()


def test_the_reference_describes_the_api(page):
    with without_ray() as http:
        page.goto(f"{http.base_url}/docs")
        text = page.inner_text("main")
    assert all(part in text for part in ("/v1/predict", "list of file", "413", "prediction_set", '"unfamiliar"'))
