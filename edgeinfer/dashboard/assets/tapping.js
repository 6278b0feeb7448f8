/* A picture to tap, with a finger, a mouse or the keyboard. A finger hides its aim, so the last tap can be nudged. */
import {h, redraw, say} from "./dom.js";
import {showPicture} from "./polling.js";

const ARROWS = {ArrowLeft: ["←", "left", -1, 0], ArrowUp: ["↑", "up", 0, -1], ArrowDown: ["↓", "down", 0, 1], ArrowRight: ["→", "right", 1, 0]};
const [FINE, COARSE, LOUPE, MAGNIFIED] = [0.002, 0.02, 240, 0.12]; // shares of the picture's width, and the loupe's pixels
const within = (share) => Math.min(1, Math.max(0, share));

export function tapping(lines, notes, tap, nudge) {
    const image = h("img", {alt: "", draggable: "false"});
    const [marks, cross, blank] = [h("div"), h("div.mark.cross"), h("div.placeholder")];
    const keys = h("p.quiet.keys", {id: "tapping-keys"}, "With a keyboard, the arrows move the cross, Shift makes their steps small, and Enter taps.");
    const stage = h("div.stage.tapping", {tabindex: 0, role: "application", "aria-label": "The camera's picture", "aria-describedby": keys.id, click, keydown}, image, lines, marks, cross);
    const loupe = h("canvas", {width: LOUPE, height: LOUPE, role: "img", "aria-label": "The last tap, magnified"});
    const arrows = Object.values(ARROWS).map(([sign, name, ...way]) =>
        h("button", {type: "button", "aria-label": `Move the last tap ${name}`, click: () => nudge(moved(last, way, FINE))}, sign));
    const fine = h("div.loupe", {hidden: true}, loupe, h("div.field", h("p.quiet", "Put the cross exactly on it."), h("div.row", arrows)));
    const root = h("div.stack", stage, blank, notes, fine, keys);
    const shot = h("canvas"); // the picture as it was at the last tap, since the nozzle may be moved on
    let [aim, last, aspect] = [[0.5, 0.5], null, 1]; // an image has no size while its next picture loads

    const moved = ([u, v], [right, down], step) => [within(u + right * step), within(v + down * step * aspect)];
    const put = (element, [u, v]) => (Object.assign(element.style, {left: `${100 * u}%`, top: `${100 * v}%`}), element);

    function tapAt(seen) {
        if (image.naturalWidth) Object.assign(shot, {width: image.naturalWidth, height: image.naturalHeight}).getContext("2d").drawImage(image, 0, 0);
        tap(seen);
    }

    function click(event) {
        const {left, top, width, height} = stage.getBoundingClientRect();
        if (event.detail < 2 || Math.hypot((event.clientX - left) / width - aim[0], (event.clientY - top) / height - aim[1]) > COARSE) {
            put(cross, (aim = [within((event.clientX - left) / width), within((event.clientY - top) / height)]));
            tapAt(aim);
        }
    }

    function keydown(event) {
        if (event.key in ARROWS) put(cross, (aim = moved(aim, ARROWS[event.key].slice(2), event.shiftKey ? FINE : COARSE)));
        else if (event.key === "Enter" || event.key === " ") tapAt(aim);
        else return;
        event.preventDefault();
    }

    function magnify([u, v]) {
        const [pen, side] = [loupe.getContext("2d"), MAGNIFIED * shot.width];
        pen.clearRect(0, 0, LOUPE, LOUPE);
        if (shot.width) pen.drawImage(shot, u * shot.width - side / 2, v * shot.height - side / 2, side, side, 0, 0, LOUPE, LOUPE);
        for (const [colour, half] of [["#000", 4], ["#ffe14d", 2]]) {
            pen.fillStyle = colour;
            pen.fillRect(LOUPE / 2 - half, 0, 2 * half, LOUPE);
            pen.fillRect(0, LOUPE / 2 - half, LOUPE, 2 * half);
        }
    }

    root.mark = (places) => {
        last = places.at(-1);
        redraw(marks, places, () => places.map((place, at) => put(h("div.mark", h("span", String(at + 1))), place)));
        fine.hidden = !last;
        if (last) magnify(last);
    };
    root.show = async (url, trouble) => {
        if (url) await showPicture(image, url);
        aspect = image.naturalWidth / image.naturalHeight || aspect;
        blank.hidden = !(stage.hidden = !(url && image.src));
        say(blank, trouble ? `Cannot see: ${trouble}.` : "Waiting for the camera");
    };
    put(cross, aim);
    stage.hidden = true;
    return root;
}
