/* Skip a part: a map of the plate, on which the owner chooses. */
import {action, note} from "./actions.js";
import {fill, h} from "./dom.js";

export function skipping(api, routes, after) {
    const [panel, told] = [h("div.stack.question.plate", {hidden: true}), note()];
    const button = action("Skip a part", open);
    const back = h("button", {type: "button", click: () => (panel.hidden = true)}, "Back");
    let [chosen, isPaused] = [new Set(), false];

    async function open() {
        chosen = new Set();
        told.show("");
        await api.get(routes.plate).then((plate) => (plate.suspect && chosen.add(plate.suspect), draw(plate)), (error) => (told.alarm(error.message), fill(panel, told, h("div.row", back))));
        panel.hidden = false;
        panel.scrollIntoView({block: "nearest"});
    }

    function draw(plate) {
        const toggle = ({name, is_skipped: isSkipped}) => isSkipped || (chosen.delete(name) || chosen.add(name), told.show(""), draw(plate));
        const entry = (part, at) =>
            h("button", {type: "button", "aria-pressed": String(chosen.has(part.name)), disabled: part.is_skipped, click: () => toggle(part)},
                `${at + 1}. ${part.name}${part.is_skipped ? " (skipped)" : ""}`);
        const send = () => api.post(routes.skip, {command: "skip", parts: [...chosen]}).then(() => (panel.hidden = true));
        const label = `Skip ${chosen.size > 1 ? `these ${chosen.size} parts` : "this part"}${isPaused ? ", and resume" : ""}`;
        fill(panel,
            h("p", h("strong", "Tap the part that has failed."), " The others go on printing."),
            plate.suspect && h("p", `The alert is about “${plate.suspect}”, so that comes first. Check it against the picture.`),
            map(plate, chosen, toggle),
            h("div.row", [true, false].map((isFirst) => plate.parts.map((part, at) => (part.name === plate.suspect) === isFirst && entry(part, at)))),
            chosen.size > 0 && h("p", "A skipped part cannot be brought back. Take loose strands off the bed first, if you can."),
            told,
            h("div.row", back, chosen.size > 0 && action(label, send, {told, after, kind: "danger"})));
    }

    return {
        button,
        panel,
        show(isOffered, held) {
            isPaused = held;
            if (!isOffered) panel.hidden = true;
        },
    };
}

/* Seen from above, with the front of the bed at the bottom. */
function map({parts, bounds}, chosen, toggle) {
    const points = parts.flatMap((part) => part.outline);
    if (!points.length) return null;
    const around = (outline) => [Math.min, Math.max].flatMap((end) => [0, 1].map((axis) => end(...outline.map((point) => point[axis]))));
    const [left, front, right, rear] = around(bounds ? [...points, bounds.slice(0, 2), bounds.slice(2)] : points);
    const size = Math.max(right - left, rear - front, 1);

    function shape(part, at) {
        if (!part.outline.length) return null;
        const [x0, y0, x1, y1] = around(part.outline);
        const [x, y] = [(x0 + x1) / 2, -(y0 + y1) / 2];
        return h(`g.${part.is_skipped ? "skipped" : chosen.has(part.name) ? "chosen" : "part"}`, {click: () => toggle(part)},
            h("circle", {cx: x, cy: y, r: size / 22}),
            h("polygon", {points: part.outline.map(([px, py]) => `${px},${-py}`).join(" ")}),
            h("text", {x, y, "font-size": size / 18}, String(at + 1)));
    }

    const margin = size / 20;
    const viewBox = [left - margin, -rear - margin, right - left + 2 * margin, rear - front + 2 * margin].join(" ");
    return h("figure",
        h("svg", {viewBox, role: "img", "aria-label": "A map of the plate"}, h("rect", {x: left, y: -rear, width: right - left, height: rear - front}), parts.map(shape)),
        h("figcaption.quiet", "The front of the printer"));
}
