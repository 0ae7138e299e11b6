"""What the browser tests do again and again."""

import csv


def visit(page, url, route=""):
    """Loads the page afresh, and returns once all of it is drawn."""
    page.goto("about:blank")
    page.goto(f"{url}#/{route}")
    page.wait_for_selector("main[aria-busy=false]")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def listed_ids(page):
    return [int(text[1:]) for text in page.locator(".candidates a.id").all_inner_texts()]


def downloaded(page, button):
    with page.expect_download() as started:
        button.click()
    return started.value.path()


def downloaded_csv(page):
    path = downloaded(page, page.get_by_role("button", name="Download CSV"))
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def play(page, button):
    """Returns once the clip has been decoded and played to its end."""
    button.evaluate(
        """(button) => new MutationObserver(() => (window.presses ??= []).push(button.ariaPressed))
             .observe(button, { attributes: true })"""
    )
    button.click()
    page.wait_for_function("() => window.presses?.at(-1) === 'false'")
    assert page.evaluate("window.presses.splice(0)") == ["true", "false"]
    assert page.locator(".alerts").inner_text() == ""


def refused(errors, status):
    """The browser logs each refusal as an error. Takes out those with this status."""
    assert any(str(status) in error for error in errors)
    errors[:] = [error for error in errors if f"status of {status}" not in error]


def plotted(page):
    """The Pareto plot, as Bokeh holds it."""
    return page.evaluate(
        """() => {
          const view = [...Bokeh.index].find((v) => v.el?.parentElement?.matches(".tall .canvas"));
          const { renderers, x_range, below } = view.model;
          const { x, y } = renderers.at(-1).data_source.data;
          const { x_scale, y_scale } = view.frame;
          return {
            label_places: x.map((_, i) => [x_scale.compute(x[i]), y_scale.compute(y[i])]),
            across: below[0].axis_label,
            span: [x_range.start, x_range.end],
            layers: renderers.map((each) => ({ ...each.data_source.data })),
          };
        }"""
    )
