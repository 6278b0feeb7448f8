/* Placing the camera: the owner taps known places in its picture. Nothing here moves the printer. */
import {action, note} from "./actions.js";
import {overlay, trust} from "./design.js";
import {h, redraw, say} from "./dom.js";
import {keepFresh} from "./polling.js";
import {tapping} from "./tapping.js";

const BEDS = {"moves-in-y": "It slides forward and back", descends: "It goes down", fixed: "It stays still"};
const CORNERS = ["Front left corner", "Front right corner", "Back right corner", "Back left corner"];
const [NOZZLE, LEAST_TAPS, ENOUGH_TAPS, MOST_TAPS] = [CORNERS.length, 4, 6, 40];

function choices(name, legend, options, change) {
    const inputs = options.map(([value]) => h("input", {type: "radio", name, value, change}));
    const root = h("fieldset", h("legend", legend), h("div.row", options.map(([, label], at) => h("label.tick.choice", inputs[at], label))));
    root.read = () => inputs.find((input) => input.checked)?.value;
    root.write = (value) => inputs.forEach((input) => (input.checked = input.value === String(value)));
    return root;
}

function millimetres(labels, change) {
    const inputs = labels.map(() => h("input", {autocomplete: "off", input: change}));
    const root = h("div.numbers", labels.map((label, at) => h("label.field", label, inputs[at])));
    root.read = () => {
        const texts = inputs.map((input) => input.value.trim().replace(/\s*mm$/i, "").replace(",", ".").replace("−", "-"));
        return texts.every((text) => /^[-+]?\d{1,4}(\.\d{0,2})?$/.test(text)) ? texts.map(Number) : null;
    };
    root.write = (values) => inputs.forEach((input, at) => (input.value = values[at]));
    return root;
}

export function placeView({api, link}) {
    const [standing, kept, hint, verdict, told, saved, removed] = [h("div"), h("div.row"), h("p.hint", {role: "status"}), note(), note(), note(), note()];
    const bed = choices("bed", "How does the bed move during a print?", Object.entries(BEDS), changed);
    const edges = millimetres(["X of the left edge", "X of the right edge", "Y of the front edge", "Y of the back edge"], changed);
    const target = h("select", {change: changed}, [...CORNERS, "The nozzle's tip"].map((name, at) => h("option", {value: at}, name)));
    const typedHead = millimetres(["X", "Y", "Z"], changed);
    const asking = h("fieldset", h("legend", "Where is the nozzle now, in mm?"), h("p.quiet", "The printer does not tell. Home it, or copy the position from its screen."), typedHead);
    const [lines, size] = [overlay(), h("p.quiet")];
    const picture = tapping(lines, [told, asking, verdict], add, nudge);
    const undo = action("Undo the last tap", () => ((target.value = taps.pop().target), changed()));
    const again = action("Start again", () => (start(), changed()));
    const saving = h("div.row.big");
    const root = h("div.stack.narrow", {hidden: true},
        h("section.card", h("h2", "Place the camera"), standing, kept, removed),
        h("section.card", h("h2", "1. The bed"), bed, size, edges),
        h("section.card", h("h2", "2. Tap what you see"),
            h("p.quiet", "Tap the four corners of the bed, and then the nozzle at two places, 30 mm or more above it. Pass over a corner that is hidden, and tap the nozzle more often. Move the nozzle with the printer's own controls: this page never moves it."),
            h("label.field", h("strong", "What you tap next"), target), hint, picture, h("div.row", undo, again), saving, saved));
    let [taps, live, printersBed, stillHead, fits, asked] = [[], null, null, null, false, null];

    const bounds = () => ((read) => read && read[0] < read[1] && read[2] < read[3] && [read[0], read[2], read[1], read[3]])(edges.read());
    const head = () => (live.design.head ? stillHead : typedHead.read());
    const needsHead = () => Number(target.value) === NOZZLE || bed.read() !== "fixed";
    const start = () => ((taps = []), (target.value = printersBed.is_round ? NOZZLE : 0));

    /* A corner is looked up when it is sent, so the bed's size can still be corrected. */
    function sent() {
        const [left, front, right, back] = bounds() || [];
        const corners = [[left, front, 0], [right, front, 0], [right, back, 0], [left, back, 0]];
        return {bed: bed.read(), taps: taps.map((tap) => ({seen: tap.seen, head: tap.head, point: corners[tap.target] ?? tap.head}))};
    }

    function obstacle() {
        if (!bed.read()) return "Say above how the bed moves.";
        if (!bounds()) return "Give the bed's four edges above, in millimetres.";
        if (taps.length >= MOST_TAPS) return "That is as many taps as it takes.";
        if (!needsHead() || head()) return null;
        return live.design.head ? "Waiting for the printer to stand still. During a print, pause it first." : "Give the nozzle's position first, below the picture.";
    }

    function add(seen) {
        if (obstacle()) return told.alarm(obstacle());
        const at = Number(target.value);
        taps = [...taps.filter((tap) => tap.target !== at || (at === NOZZLE && String(tap.head) !== String(head()))), {seen, target: at, head: head()}];
        target.value = [...CORNERS.keys()].find((corner) => corner > at && !taps.some((tap) => tap.target === corner)) ?? NOZZLE;
        changed();
    }

    function nudge(seen) {
        taps.at(-1).seen = seen;
        changed();
    }

    function changed() {
        told.show("");
        saved.show("");
        draw();
    }

    async function draw() {
        const at = Number(target.value);
        const isTapped = taps.some((tap) => tap.target === NOZZLE && String(tap.head) === String(head()));
        const more = taps.length < ENOUGH_TAPS ? "Move the nozzle to another place in view, and tap it there too." : "That is enough taps. If the grid lies on the bed, save it below.";
        const nozzle = () => (isTapped ? more : `Tap the nozzle's tip. It is at ${head().map((value, axis) => `${"XYZ"[axis]} ${value}`).join(", ")}.`);
        say(hint, obstacle() ?? (at === NOZZLE ? nozzle() : `Tap the ${CORNERS[at].toLowerCase()} of the bed, as seen from the printer's front.`));
        asking.hidden = Boolean(live.design.head) || !needsHead();
        undo.hidden = again.hidden = !taps.length;
        picture.mark(taps.map((tap) => tap.seen));
        await preview();
        const question = live.design.followed > 0 && "The check will then only warn, until it has followed healthy prints again.";
        redraw(saving, [fits, question], () => fits && action("Save this placement", save, {told: saved, after, question, kind: "primary"}));
    }

    async function preview() {
        const question = {...sent(), bounds: bounds(), head: live.design.head ?? typedHead.read()};
        const key = JSON.stringify([question, live.design.is_placed, live.design.is_moved, live.design.is_pending, live.print?.id]);
        if (asked === (asked = key)) return;
        const canDraw = question.bounds && (taps.length >= LEAST_TAPS || !taps.length);
        const answer = canDraw ? await api.post("placement-preview", question).catch((error) => error) : {};
        if (asked !== key) return;
        if (answer instanceof Error && !answer.status) asked = null;
        fits = taps.length > 0 && Boolean(answer.grid);
        lines.show(answer.outlines ?? [], answer.grid);
        const shape = answer.outlines?.length ? ", and the blue outline is the latest job's shape" : "";
        if (answer instanceof Error) verdict.show(answer.message, "bad");
        else if (fits) verdict.show(`The taps fit. The grid should lie on the bed, with a post 30 mm tall at each corner${shape}. If it does not, correct a tap`, "good");
        else verdict.show(taps.length ? canDraw ? "" : `It takes at least ${LEAST_TAPS} taps` : answer.grid?.length && `The grid shows the saved placement${shape}`);
    }

    async function save() {
        await api.post("placement", sent());
        start();
        await after();
        await draw();
        saved.show("Saved. Each print is now checked against its G-code", "good");
    }

    const after = keepFresh(root, async () => {
        const [before, now] = [live, await api.get("live").finally(() => (root.hidden = false))];
        if (!now.design) throw new Error(now.reason);
        if (!printersBed) {
            printersBed = await api.get("bed");
            const [left, front, right, back] = printersBed.bounds ?? [0, 0, "", ""];
            edges.write([left, right, front, back]);
            bed.write(printersBed.moves);
            say(size, printersBed.bounds ? "These millimetres are how far the printer says that it reaches. If the corners that you tap lie elsewhere, correct them." : "Give the bed's edges in millimetres, as the printer counts them.");
            start();
        }
        live = now;
        const {stamp, trouble} = live.cameras[0];
        await picture.show(stamp && api.address("picture", {stamp, plain: 1}), trouble);
        // The picture is older than the position, so the two match only once a new one has come with the head unmoved.
        if (String(before?.design.head) !== String(live.design.head)) stillHead = null;
        else if (before.cameras[0].stamp !== stamp) stillHead = live.design.head;
        const {is_placed: isPlaced, is_moved: isMoved, only_warns: why} = live.design;
        redraw(standing, [isPlaced, isMoved, why], () => trust(live.design));
        redraw(kept, isPlaced, () => isPlaced && [
            h("a.button", {href: link("live")}, "Back to Live"),
            h("a.button", {href: api.address("placement-file"), download: true}, "Download it for a replay"),
            action("Remove the placement", () => api.post("placement", {remove: true}), {told: removed, after, kind: "plain", question: "Prints will no longer be checked against their G-code, or measured."}),
        ]);
        await draw();
    });
    return root;
}
