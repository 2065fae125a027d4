"""The accuracy that the user asks of a quantized model."""

from dataclasses import replace

from convlab.check.accuracy import USUAL_LABELS, Thresholds
from convlab.draw.markup import Html, h, join
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import call, labelled
from convlab_widgets.registry import action
from convlab_widgets.session import Session
from convlab_widgets.settings import Setting

THRESHOLDS = Setting[Thresholds | None]("thresholds", None)
# Each field's label and unit, and how many of that unit make 1.
_FIELDS = {
    "labels": ("least labels", "%", 100),
    "snr": ("least SNR", "dB", 1),
    "channel_snr": ("least channel SNR", "dB", 1),
}


@action
def set_threshold(session: Session, name: str, typed: str) -> None:
    try:
        value = float(typed) / _FIELDS[name][2]
    except ValueError:
        raise ConvlabError(f"expected a number, found {typed!r}") from None
    session[THRESHOLDS] = replace(session[THRESHOLDS] or Thresholds(), **{name: value})


def threshold_fields(thresholds: Thresholds) -> Html:
    def field(name: str, label: str, unit: str, per_one: int) -> Html:
        least = getattr(thresholds, name)
        amount = h(
            "input.cl-amount",
            type="number",
            value=f"{(USUAL_LABELS if least is None else least) * per_one:g}",
            step="any",
            aria_label=label,
            data_change=call(set_threshold, name),
        )
        return labelled(label, amount, h("span", unit))

    return h("span.cl-row", join(field(name, *spelled) for name, spelled in _FIELDS.items()))
