/* The live picture, with the areas that the owner draws on it. */
import {action, note} from "./actions.js";
import {overlay} from "./design.js";
import {fill, h, redraw, say} from "./dom.js";
import {showPicture} from "./polling.js";

const NAMES = {area: "the print area", ignore: "an area to ignore"};
const [SMALLEST, TALLEST] = [0.02, 520];

export function stage(api, may, after) {
    const image = h("img", {alt: "The camera's picture, tinted where a failure is suspected", draggable: "false"});
    const [boxes, sketch, blank, trouble, hint, told] = [h("div"), h("div"), h("div.placeholder"), h("p.bad"), h("p.quiet"), note()];
    const [expected, shape] = [overlay(), h("input", {type: "checkbox", checked: true, change: () => root.show(live)})];
    const frame = h("div.stage", {hidden: true}, image, expected, boxes, sketch);
    const [cameras, removals, locks] = [h("div.row"), h("div.row"), h("div.stack")];
    const heat = h("input", {type: "checkbox", checked: true, change: () => root.show(live)});
    const tools = Object.entries(NAMES).map(([kind, name]) =>
        h("button", {type: "button", value: kind, "aria-pressed": "false", click: () => begin(drawing === kind ? null : kind)}, `Draw ${name}`));
    const toolbar = h("div.row", tools);
    const root = h("section.card", {"aria-label": "Camera"}, cameras, frame, blank, trouble, hint, h("label.tick", heat, "Show the heat map"), h("label.tick", {hidden: true}, shape, "Outline the expected shape"), toolbar, removals, locks, told);
    let [live, camera, drawing, corner] = [null, 0, null, null];

    function begin(kind) {
        [drawing, corner] = [kind, null];
        fill(sketch);
        frame.classList.toggle("drawing", Boolean(kind));
        for (const tool of tools) tool.setAttribute("aria-pressed", tool.value === kind);
        say(hint, kind && (kind === "area" ? "Drag across all that the print can reach." : "Drag across a spool, a cable or a clock."));
        if (kind) frame.scrollIntoView({block: "nearest"});
    }

    function pointOf(event) {
        const {left, top, width, height} = frame.getBoundingClientRect();
        return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
    }

    function boxTo(event) {
        const [x, y] = pointOf(event);
        return [Math.min(x, corner[0]), Math.min(y, corner[1]), Math.max(x, corner[0]), Math.max(y, corner[1])];
    }

    frame.addEventListener("pointerdown", (event) => {
        if (!drawing) return;
        corner = pointOf(event);
        frame.setPointerCapture(event.pointerId);
    });
    frame.addEventListener("pointermove", (event) => corner && fill(sketch, outline(drawing, boxTo(event))));
    frame.addEventListener("pointercancel", () => begin(null));
    frame.addEventListener("pointerup", async (event) => {
        if (!corner) return;
        const [kind, box] = [drawing, boxTo(event)];
        if (Math.min(box[2] - box[0], box[3] - box[1]) < SMALLEST) return begin(kind);
        begin(null);
        await api.post("areas", {kind, box}).then(() => told.show(""), (error) => told.alarm(error.message));
        after();
    });

    const choose = (at) => ((camera = at), begin(null), root.show(live));
    const remove = ([kind, box, label]) => action(`Remove ${label.toLowerCase()}`, () => api.post("areas", {kind, box, remove: true}), {told, after, kind: "plain"});
    const lock = ({device, name, locked}) =>
        h("div.row.spread",
            h("p.quiet", locked ? `${name} has its ${locked} locked.` : `${name}: focus and exposure are automatic.`),
            action(locked ? "Unlock them" : "Lock them", () => api.post("camera-lock", {device, locked: !locked}), {told, after}));

    root.show = async (now) => {
        live = now;
        camera = Math.min(camera, live.cameras.length - 1);
        const {stamp, trouble: why} = live.cameras[camera];
        const names = live.cameras.map((one) => one.name);
        const areas = camera ? [] : [...(live.area ? [["area", live.area, "Print area"]] : []), ...live.ignore.map((box, at) => ["ignore", box, `Ignored area ${at + 1}`])];
        redraw(cameras, [names, camera], () =>
            names.length > 1 && names.map((name, at) => h("button", {type: "button", "aria-pressed": String(at === camera), click: () => choose(at)}, name)));
        const outlined = [...areas, ...live.cameras[camera].ignored.map((box, at) => ["excused", box, !at && "Ignored"])];
        redraw(boxes, outlined, () => outlined.map((area) => outline(...area)));
        redraw(removals, areas, () => may.act && areas.map(remove));
        redraw(locks, live.usb_cameras, () => may.act && live.usb_cameras.map(lock));
        told.follow(live.print?.id);
        say(trouble, why && `Cannot see: ${why}.`);
        say(blank, why ? "No picture" : "Waiting for the camera");
        if (stamp) await showPicture(image, api.address("picture", {camera, stamp, plain: Number(!heat.checked)}));
        frame.style.maxWidth = `${(TALLEST * image.naturalWidth) / (image.naturalHeight || 1)}px`;
        shape.parentElement.hidden = camera > 0 || !live.design.outlines.length;
        expected.show(shape.checked && !camera ? live.design.outlines : []);
        heat.parentElement.hidden = live.printer !== "printing";
        frame.hidden = !(stamp && image.src);
        blank.hidden = !frame.hidden;
        toolbar.hidden = !may.act || camera > 0 || frame.hidden;
    };
    return root;
}

function outline(kind, [left, top, right, bottom], label) {
    const box = h(`div.box.${kind}`, label && h("span", label));
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    return box;
}
