/* A print's score over time. Where it could not see, the line stops and a grey band stands. */
import {h} from "./dom.js";
import {capital, lasting} from "./words.js";

const [WIDTH, HEIGHT, INSET] = [600, 100, 4];
export const CHECKS = {detector: "the detector", job: "the comparison with good runs", design: "the check against the G-code", clog: "the clog warning"};

export function chart(print, thresholds, cursor) {
    const x = (seconds) => INSET + ((WIDTH - 2 * INSET) * seconds) / (print.seconds || 1);
    const y = (score) => HEIGHT - INSET - (HEIGHT - 2 * INSET) * score;
    const upright = (kind, seconds) => h(`line.${kind}`, {x1: x(seconds), x2: x(seconds), y1: 0, y2: HEIGHT});
    const {points} = print;
    const path = points.map(([at, score], index) => (score === null ? "" : `${points[index - 1]?.[1] == null ? "M" : "L"}${x(at)},${y(score)}h0`));
    const gaps = points.flatMap(([at, score], index) =>
        score === null ? h("rect.gap", {x: x(at), width: Math.max(2, x(points[index + 1]?.[0] ?? print.seconds) - x(at)), height: HEIGHT}) : []);
    // Each check counts from a half. Its line is stretched so that this lies on the detector's dashed line.
    const level = (score) => (score < 0.5 ? 2 * score * thresholds.warning : 1 - 2 * (1 - score) * (1 - thresholds.warning));
    const checks = Object.entries(print.checks);
    const legend = ([check]) => h(`span.check-${check.replace(/\W/g, "")}`, h("span.swatch"), capital(CHECKS[check] ?? check));
    const alerts = Object.values(print.alerts);
    const pauses = print.pauses;
    const key = ["Above the dashed line, evidence adds up.", gaps.length && "Grey is where it was blind.", alerts.length && "Red is an alert.", pauses.length && "An upright dashed line is a pause."];
    return h("figure.chart",
        h("svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `The score over ${lasting(print.seconds)} of printing`},
            gaps,
            h("line.threshold", {x1: 0, x2: WIDTH, y1: y(thresholds.warning), y2: y(thresholds.warning)}),
            pauses.map((pause) => upright("threshold", pause.seconds)),
            alerts.map((seconds) => upright("raised", seconds)),
            cursor !== undefined && upright("cursor", cursor),
            h("path.scores", {d: path.join("")}),
            checks.map(([check, line]) => h(`path.check.check-${check.replace(/\W/g, "")}`, {d: `M${line.map(([at, score]) => `${x(at)},${y(level(score))}`).join("L")}h0`})),
        ),
        checks.length > 0 && h("div.row.legend", [["detector"], ...checks].map(legend)),
        h("figcaption.quiet", [`The score, from 0 to 100%, over ${lasting(print.seconds)}.`, ...key].filter(Boolean).join(" ")),
    );
}
