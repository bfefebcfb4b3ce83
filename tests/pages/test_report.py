import io
import shutil

import numpy as np
from PIL import Image

import fastsurf

HOSTILE = "<img src=x onerror=alert(1)> & 'q'"


def test_the_report_works_offline_turns_its_mesh_and_shows_names_as_text(browser, ball_scene, small, tmp_path):
    scene = shutil.copytree(ball_scene, tmp_path / HOSTILE)
    (scene / "image/008.png").rename(scene / f"image/008{HOSTILE}.png")
    run = fastsurf.train(scene, steps=150, overrides=small, out=tmp_path / "run")
    page, happened = browser.new_page(viewport={"width": 900, "height": 700}), []
    for event in ("dialog", "pageerror"):
        page.on(event, happened.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or happened.append(request))
    page.goto(run.report_path.as_uri())

    def shown():
        return np.array(Image.open(io.BytesIO(page.locator("canvas").screenshot())).convert("RGB")).astype(int)

    before = shown()
    red, blue = (np.argwhere(before[..., channel] > before[..., 2 - channel] + 60) for channel in (0, 2))
    assert len(red) > 5000 < len(blue) and red[:, 0].mean() < blue[:, 0].mean()
    page.mouse.move(450, 250)
    page.mouse.down()
    page.mouse.move(450, 450, steps=2)
    assert np.abs(shown() - before).mean() > 5
    assert HOSTILE in page.inner_text("h1") and HOSTILE in page.inner_text("figcaption")
    assert page.locator("polyline").count() >= 4 and "steps: 150" in page.inner_text("pre")
    assert page.locator("img").count() == 1 and not happened
