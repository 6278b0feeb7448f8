/* A run's height, width and outline against its design, and the note on its recipe. */
import {note} from "./actions.js";
import {fill, h, redraw, say} from "./dom.js";

export const MEASURES = {height: "Height", width: "Width", outline: "Outline"};
const CAPTIONS = {
    height: "The height, in percent of what the G-code has printed by then.",
    width: "The width as the camera sees it, in percent of the G-code's.",
    outline: "How far the outline lies from the G-code's, in percent of the width. At 0 it is perfect.",
};
const [WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM, COLOURS] = [360, 230, 40, 10, 16, 38, 6];

export function measureCell(row, name) {
    if (row?.[`${name}_mm`] == null) return h("span.quiet", row ? "Not seen" : "Not measured");
    const [mm, designed, within, share, shareWithin] = ["mm", "design_mm", "uncertainty_mm", "percent", "uncertainty_percent"].map((key) => row[`${name}_${key}`]);
    return [
        h("strong", `${Math.round(share)} ± ${Math.ceil(shareWithin)}%${name === "outline" ? " off" : ""}`),
        h("p.quiet.small", `${mm.toFixed(1)} ± ${Math.max(within, 0.1).toFixed(1)} mm`),
        name !== "outline" && h("p.quiet.small", `of ${designed.toFixed(1)} mm`),
    ];
}

export const measureFigures = (row) =>
    h("div.figures.three", Object.entries(MEASURES).map(([name, label]) => h("div", h("p.quiet", label), measureCell(row, name))));

/* Runs as lines over the job's progress, each in the band of its uncertainty. */
export function plot() {
    const [choices, figure, legend] = [h("div.row", {role: "group", "aria-label": "What is plotted"}), h("figure.plot"), h("div.row")];
    const root = h("div.stack", choices, figure, legend);
    const chosen = new Map();
    let [name, runs] = ["height", []];
    const buttons = Object.entries(MEASURES).map(([key, label]) => h("button", {type: "button", value: key, click: () => ((name = key), root.show(runs))}, label));
    fill(choices, buttons);
    const isShown = (run, at) => chosen.get(run.id) ?? at < COLOURS;
    const entry = (run, at) =>
        h(`label.tick.run-${run.number % COLOURS}`,
            h("input", {type: "checkbox", checked: isShown(run, at), change: ({target}) => (chosen.set(run.id, target.checked), root.show(runs))}),
            h("span.swatch"), `Run ${run.number}${run.note && `: ${run.note.slice(0, 40)}`}`);

    root.show = (now) => {
        runs = now;
        for (const button of buttons) button.setAttribute("aria-pressed", button.value === name);
        const lines = runs.filter(isShown).map((run) => ({number: run.number, points: pointsOf(run, name)}));
        redraw(figure, [name, lines], () => draw(lines, name));
        redraw(legend, runs.map((run) => [run.id, run.number, run.note]), () => runs[0]?.number && runs.map(entry));
    };
    return root;
}

const pointsOf = (run, name) =>
    run.measures.filter((row) => row[`${name}_percent`] != null).map((row) => [100 * row.progress, row[`${name}_percent`], row[`${name}_uncertainty_percent`]]);

function draw(lines, name) {
    const perfect = name === "outline" ? 0 : 100;
    const values = [perfect + 10, Math.max(perfect - 10, 0), ...lines.flatMap(({points}) => points.map((point) => point[1]))];
    const step = [5, 10, 20, 50, 100, 500].find((one) => 6 * one >= Math.max(...values) - Math.min(...values)) ?? Math.max(...values);
    const [low, high] = [step * Math.floor(Math.min(...values) / step), step * Math.ceil(Math.max(...values) / step)];
    const x = (progress) => LEFT + ((WIDTH - LEFT - RIGHT) * progress) / 100;
    const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - Math.min(Math.max(value, low), high))) / (high - low);
    const along = (points, sign) => points.map(([progress, value, within]) => `${x(progress).toFixed(1)},${y(value + sign * within).toFixed(1)}`);
    const level = (value) => [h(value === perfect ? "line.perfect" : "line", {x1: x(0), x2: x(100), y1: y(value), y2: y(value)}), h("text.level", {x: LEFT - 5, y: y(value)}, `${value}%`)];
    const drawn = lines.filter(({points}) => points.length);
    const line = ({number = 0, points}) =>
        h(`g.run-${number % COLOURS}`,
            h("polygon", {points: [...along(points, 1), ...along(points, -1).reverse()].join(" ")}),
            h("path", {d: `M${along(points, 0).join("L")}h0`}),
            number > 0 && h("text.end", {x: x(points.at(-1)[0]) + 4, y: y(points.at(-1)[1])}, String(number)));
    return [
        h("svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${MEASURES[name]} over the print`},
            Array.from({length: (high - low) / step + 1}, (_, at) => level(low + at * step)),
            [0, 25, 50, 75, 100].map((progress) => h("text", {x: x(progress), y: HEIGHT - BOTTOM + 13}, `${progress}%`)),
            h("text", {x: x(50), y: HEIGHT - 8}, "Progress of the job"),
            drawn.map(line)),
        h("figcaption.quiet", CAPTIONS[name], drawn.length ? " The band is the uncertainty." : " There is nothing to show."),
    ];
}

export function noteEditor(api, id, may, after) {
    const input = h("input", {maxlength: 1000, autocomplete: "off", placeholder: "A note on the recipe", input: () => (told.show(""), root.show(stored))});
    const [save, told, text] = [h("button", {hidden: true}, "Save"), note(), h("p")];
    const root = may.act ? h("form.field", {submit: (event) => (event.preventDefault(), submit())}, h("div.row", input, save), told) : text;
    let stored = "";

    async function submit() {
        const typed = input.value;
        const error = await api.post("note", {id, note: typed}).then(() => null, (error) => error);
        if (error) return told.alarm(error.message);
        stored = typed; // so that the field follows the server again
        await after();
        told.show("Saved", "good");
    }

    root.show = (now, label) => {
        if (input.value === stored) input.value = now;
        say(text, (stored = now));
        save.hidden = input.value === stored;
        if (label) input.setAttribute("aria-label", label);
    };
    return root;
}
