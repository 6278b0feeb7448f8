/* The page behind a notification's link. Opening it does nothing: only its buttons do. */
import {CANCEL, action, note} from "./actions.js";
import {FEEDBACK, titleOf} from "./alerts.js";
import {client} from "./api.js";
import {fill, h, redraw} from "./dom.js";
import {keepFresh} from "./polling.js";
import {sentence, when} from "./words.js";

const BUTTONS = {resume: ["Resume", {kind: "primary"}], pause: ["Pause", {kind: "primary"}], false_alarm: ["False alarm"], cancel: ["Cancel the print", CANCEL]};
const api = client({t: new URLSearchParams(location.search).get("t") ?? ""});
const [body, told] = [h("div.stack"), note()];
const root = h("div.stack", body, told, h("a", {href: "./"}, "Open the dashboard"));
fill(document.querySelector("main"), root);

const after = keepFresh(root, async () => {
    const linked = await api.get("link").catch((error) => (error.status ? {refusal: error.message} : Promise.reject(error)));
    told.follow(linked);
    redraw(body, linked, () => (linked.refusal ? [h("h1", "This link does not work"), h("p", sentence(linked.refusal))] : describe(linked)));
});

function describe({alert, name, commands, held, current}) {
    const button = (command) => action(BUTTONS[command][0], () => api.post("link", {command}), {told, after, ...BUTTONS[command][1]});
    const now = held ? "The print is paused, and waits for you." : current ? "The alert stands, and edgeinfer is not holding the print." : "This alert is over.";
    return [
        h("h1", name),
        h("img.frame", {src: api.address("link-picture"), alt: "The frame that raised this alert"}),
        h("section.card.status", {"data-state": held || current ? "defect" : "idle"},
            h("h2.state", titleOf(alert)),
            h("p", `${when(alert.time)}. It saw ${alert.reason}.`),
            h("p", h("strong", now), " ", FEEDBACK[alert.feedback]),
            h("p", held && alert.caution && `Caution: ${alert.caution}.`),
            h("div.row.big", commands.map(button))),
    ];
}
