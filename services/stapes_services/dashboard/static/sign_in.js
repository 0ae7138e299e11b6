// Trades a user's token for the controller's cookie.

import { send } from "stapes/api.js";
import { h } from "stapes/dom.js";
import { field } from "stapes/field.js";
import { prose } from "stapes/widgets.js";

export function showSignIn(page, onSignedIn) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const help =
    "`stapes token create` makes one. A local `stapes search` prints a link that signs you in.";
  const token = field("Token", input, prose(help));
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await send("POST", "session", { token: input.value });
    } catch (error) {
      token.complain(
        error.status === 401 ? "The controller does not know this token." : error.message,
      );
      return input.select();
    }
    onSignedIn();
  }
  const button = h("button.primary", "Sign in");
  page.show(
    "Sign in",
    h("form.card.sign-in", { onsubmit }, h("h1", "Sign in"), token.node, button),
  );
  input.focus();
}
