/* One print's record, where the owner marks how it went. */
import {action, note} from "./actions.js";
import {alertEntry} from "./alerts.js";
import {chart} from "./chart.js";
import {h, redraw, say} from "./dom.js";
import {measureFigures, noteEditor, plot} from "./measures.js";
import {keepFresh} from "./polling.js";
import {lasting, percent, when} from "./words.js";

const FRAME_MILLISECONDS = 120;
const CANCELLED_BY = {edgeinfer: "Cancelled by edgeinfer.", owner: "Cancelled by you, through edgeinfer."};
const PAUSED_BY = {edgeinfer: "edgeinfer paused it", owner: "You paused it", test: "A test paused it", runout: "The filament ran out"};

export const startOf = (print) => (print.began ? when(print.began) : "The date is not known, because the clock was not set");

export function ending(print) {
    if (print.is_running) return h("p.good", "Printing now.");
    if (print.is_damaged) return h("p.quiet", "Its record is damaged. Its frames and its mark are kept.");
    if (print.ending === "finished") return h("p.good", "Finished.");
    if (print.ending === "cancelled") return h("p.bad", CANCELLED_BY[print.ended_by] ?? "Cancelled at the printer.");
    return print.ending === "lost" ? h("p.bad", "Lost: the printer stopped before the end.") : h("p.quiet", "edgeinfer did not see how it ended.");
}

function answerTo({length, answer, answered_by: by}, isRunning) {
    const done = {edgeinfer: `edgeinfer ${answer} it`, owner: `You ${answer} it`}[by] ?? `It was ${answer} at the printer`;
    if (answer === "resumed" || answer === "cancelled") return `${done} after ${lasting(length)}.`;
    if (answer === "lost") return `Nobody answered, and the print was lost after ${lasting(length)}.`;
    return !answer && isRunning ? `It has been paused for ${lasting(length)}.` : `It stayed paused for at least ${lasting(length)}.`;
}

/* Pauses and skipped parts, in the order in which they came. */
function happenings({pauses, skipped, is_running}) {
    const all = [
        ...pauses.map((pause) => [pause.seconds, PAUSED_BY[pause.by] ?? "It was paused at the printer", answerTo(pause, is_running)]),
        ...skipped.map(({seconds, part}) => [seconds, "A part was skipped", part]),
    ];
    return all.sort((one, other) => one[0] - other[0]).map(([seconds, what, more]) => h("div", h("p", h("strong", what), `, ${lasting(seconds)} into the print.`), h("p.quiet", more)));
}

export function printView({api, may, link, id}) {
    const [heading, scores, alerts, buttons, caption, verdict, told] = [h("div.stack"), h("div"), h("div.stack.list"), h("div.row"), h("p.quiet"), h("p"), note()];
    const image = h("img.frame", {alt: "The chosen frame of this print"});
    const slider = h("input", {type: "range", min: 0, "aria-label": "Frame", input: () => (stop(), choose(Number(slider.value)))});
    const step = (label, by) => h("button", {type: "button", click: () => (stop(), choose(Number(slider.value) + by))}, label);
    const player = h("button", {type: "button", click: () => (playing ? stop() : play())}, "Play");
    const timelapse = h("p", h("a", {href: api.address("print-timelapse", {id}), download: true}, "Download the timelapse"));
    const story = h("div.stack.list");
    const pauses = h("section.card", {hidden: true}, h("h2", "Pauses and skipped parts"), story);
    const frames = h("section.card", {hidden: true}, h("h2", "How did it go?"), image, caption, slider, h("div.row.spread", step("Earlier", -1), player, step("Later", 1)), timelapse, verdict, buttons, told);
    const [figures, graph, recipe, siblings] = [h("div.stack"), plot(), noteEditor(api, id, may, () => after()), h("p")];
    const measured = h("section.card", {hidden: true}, h("h2", "Against the G-code"), figures, graph);
    const beside = h("div.stack", measured, h("section.card", h("h2", "Alerts"), alerts));
    const root = h("div.stack", h("section.card", heading, scores, recipe, siblings), pauses, h("div.columns", frames, beside));
    let [print, chosen, playing] = [null, null, null];

    /* Each frame waits for its picture, so that a slow network shows all of them. */
    async function play() {
        const run = (playing = {});
        const isAtEnd = () => chosen === print.frames.at(-1);
        say(player, "Stop");
        if (isAtEnd()) choose(0);
        while (playing === run && root.isConnected && !isAtEnd()) {
            await Promise.all([image.decode().catch(() => null), new Promise((done) => setTimeout(done, FRAME_MILLISECONDS))]);
            if (playing === run) choose(print.frames.indexOf(chosen) + 1);
        }
        if (playing === run) stop();
    }

    function stop() {
        playing = null;
        say(player, "Play");
    }

    function choose(at) {
        chosen = print.frames[Math.min(Math.max(at, 0), print.frames.length - 1)];
        frames.hidden = !chosen;
        redraw(scores, [print.points, print.seconds, print.alerts, print.pauses.length, chosen], () => !print.is_damaged && chart(print, print.thresholds, chosen?.seconds));
        if (!chosen) return;
        Object.assign(slider, {max: print.frames.length - 1, value: print.frames.indexOf(chosen)});
        const url = api.address("print-frame", {id, frame: chosen.name});
        if (image.getAttribute("src") !== url) image.src = url;
        say(caption, `Frame ${print.frames.indexOf(chosen) + 1}, at ${lasting(chosen.seconds)}`);
    }

    const mark = (label, outcome, kind) => action(label, () => (stop(), api.post("mark", {id, outcome, frame: chosen.name})), {told, after, kind});
    const figure = (value, label) => h("p", h("strong", value), h("span.quiet", label));

    const after = keepFresh(root, async () => {
        print = await api.get("print", {id});
        const remark = print.joined_late ? " edgeinfer joined it part way." : "";
        const counted = (number, thing) => figure(String(number), number === 1 ? thing : `${thing}s`);
        redraw(heading, [print.watched, print.blind, print.alerts, print.pauses.length, print.began, print.ending, print.is_running], () => [
            h("div.row.spread", h("div", h("h2", print.file || "A print"), h("p.quiet", `${startOf(print)}.${remark}`)), h("a.button", {href: api.address("print-export", {id}), download: true}, "Export")),
            ending(print),
            !print.is_damaged && h("div.figures", figure(lasting(print.watched), "watched"), figure(lasting(print.blind), "blind"), counted(Object.keys(print.alerts).length, "alert"), counted(print.pauses.length, "pause")),
        ]);
        redraw(story, [print.pauses, print.skipped, print.is_running], () => happenings(print));
        const last = print.measures.at(-1);
        measured.hidden = !last;
        redraw(figures, [last], () => last && [measureFigures(last), h("p.quiet", `Measured at ${percent(last.progress)} of the job.`)]);
        graph.show([print]);
        recipe.show(print.note, "Recipe");
        redraw(siblings, [print.job_key, print.learned_job], () => [print.learned_job && `It is a run of the learned job ${print.learned_job}. `, h("a", {href: link("job", print.job_key)}, "All runs of this job")]);
        pauses.hidden = !story.firstChild;
        choose(chosen ? print.frames.findLastIndex((frame) => frame.name <= chosen.name) : print.onset ?? print.frames.length - 1);
        redraw(verdict, [print.outcome, print.onset, print.job_key], () =>
            print.outcome
                ? [h("strong", print.outcome === "good" ? "Marked good. " : `Marked failed from frame ${print.onset + 1} on. `), h("a", {href: link("prints")}, "Teach from it"), print.outcome === "good" && [", or ", h("a", {href: link("job", print.job_key)}, "learn its job"), "."]]
                : may.act && "If it failed, move to the first frame that shows it.");
        redraw(buttons, [print.outcome], () => may.act && [mark("It was good", "good"), mark("It failed from this frame on", "failed"), print.outcome && mark("Remove the mark", null, "plain")]);
        redraw(alerts, print.alert_records, () => (print.alert_records.length ? print.alert_records.map((alert) => alertEntry(alert, api, may, after)) : h("p.quiet", "None.")));
    }, 5000);
    return root;
}
