// anywidget gives a widget two seconds to load its script. On a busy machine that can pass, and
// anywidget then draws the widget but drops every message from its kernel, for good.

/** If that has happened, hand the messages to ipywidgets directly, and ask for what was missed. */
async function mendLateStart(model) {
  const whole = await model.widget_manager?.get_model?.(model.get("_id"));
  try {
    await whole?._handle_comm_msg?.({ content: { data: {} } }); // a message that says nothing
  } catch {
    const ipywidgets = Object.getPrototypeOf(Object.getPrototypeOf(whole));
    whole._handle_comm_msg = ipywidgets._handle_comm_msg;
    whole.comm?.on_msg((message) => whole._handle_comm_msg(message));
    model.send({ event: "behind" });
  }
}
