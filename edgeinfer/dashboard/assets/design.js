/* What a print is checked against, on Live, and the expected shape over its picture. */
import {fill, h, redraw} from "./dom.js";
import {measureFigures} from "./measures.js";
import {percent, sentence} from "./words.js";

/* Lines in shares of the picture. Each has a dark one beneath it, so that it shows on any bed. */
export function overlay() {
    const root = h("svg.overlay", {viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true"});
    const path = (lines, end) => lines.filter((line) => line.length).map((line) => `M${line.join("L")}${end}`).join("");
    root.show = (outlines, grid = []) => {
        const paths = {grid: path(grid, ""), expected: path(outlines.map(([, line]) => line), "Z")};
        fill(root, Object.entries(paths).map(([kind, d]) => d && [h("path.beneath", {d}), h(`path.${kind}`, {d})]));
    };
    return root;
}

export function trust({is_placed: isPlaced, is_moved: isMoved, only_warns: why, followed}) {
    if (!isPlaced) return h("p.quiet", "Once the camera is placed, each print is checked against its G-code, and measured.");
    if (isMoved) return h("p.notice", "The camera seems to have moved since it was placed, so this check cannot stop a print. Place it again.");
    return h("p.quiet", why ? `This check only warns for now. ${sentence(why)}` : `This check has followed ${followed} healthy prints through this camera, so it may stop a print.`);
}

export function designCard(may, link) {
    const body = h("div.stack");
    const root = h("section.card", h("h2", "Against the G-code"), body);
    root.show = ({design, print, printer}) => {
        const isPrinting = printer && printer !== "idle";
        const last = print?.measures.at(-1);
        const now = design.trouble ? `The G-code could not be read: ${design.trouble}. The detector goes on without it.`
            : design.is_pending ? "The G-code is being read."
            : design.is_placed && !design.is_moved && sentence(design.words);
        redraw(body, [now, last, isPrinting, design.state, design.is_placed, design.is_moved, design.only_warns, design.followed], () => [
            now && h(design.state === "unseen" ? "p.notice" : "p", now),
            last && [measureFigures(last), h("p.quiet", `${isPrinting ? "Measured" : "The last print, as measured"} at ${percent(last.progress)} of the job.`)],
            trust(design),
            may.act && h("a", {href: link("place")}, !design.is_placed ? "Place the camera" : design.is_moved ? "Place the camera again" : "The camera's placement"),
        ]);
    };
    return root;
}
