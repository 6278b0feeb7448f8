/* What Mainsail and Fluidd show in place of a webcam. Any site may frame it, so it has no buttons. */
import {client} from "./api.js";
import {h, say} from "./dom.js";
import {keepFresh, showPicture} from "./polling.js";
import {percent, stateOf, toneOf} from "./words.js";

const name = new URLSearchParams(location.search).get("watch") ?? "";
const api = client({watch: name});
const [image, state, outlook] = [h("img", {alt: "The camera's picture", hidden: true}), h("span.state"), h("p")];
const link = h("a", {href: `./#live/${encodeURIComponent(name)}`, target: "_blank"}, "Open edgeinfer");
const status = h("div.field.status", h("div.row.spread", state, link), outlook);
const main = document.querySelector("main");
main.append(image, status);

keepFresh(main, async () => {
    const live = await api.get("live").catch((error) => (error.log_in ? null : Promise.reject(error)));
    const stamp = live?.cameras?.[0].stamp;
    status.dataset.state = live ? toneOf(live) : "idle";
    say(state, live ? stateOf(live) + (live.evidence ? `, evidence ${percent(live.evidence)}` : "") : "Not logged in");
    say(outlook, live ? live.outlook : "Open edgeinfer and log in. The picture then appears here.");
    if (stamp) await showPicture(image, api.address("picture", {stamp}));
    image.hidden = !stamp || !image.src;
});
