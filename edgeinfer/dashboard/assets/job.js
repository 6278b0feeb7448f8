/* One job: its runs side by side, and learning it from the good ones. */
import {action, note} from "./actions.js";
import {h, redraw} from "./dom.js";
import {standing, titleOf} from "./jobs.js";
import {MEASURES, measureCell, noteEditor, plot} from "./measures.js";
import {keepFresh} from "./polling.js";
import {count, percent, when} from "./words.js";

const ENDINGS = {finished: "Finished", cancelled: "Cancelled", lost: "Lost"};

export function jobView({api, may, link, id: key}) {
    const [heading, lesson, buttons, told] = [h("div.row.spread"), h("div.field", {role: "status"}), h("div.row.big"), note()];
    const [body, unmeasured, graph] = [h("tbody"), h("p.quiet"), plot()];
    const table = h("table.runs", h("thead", h("tr", ["Run", ...Object.values(MEASURES), "Mark and recipe"].map((title) => h("th", {scope: "col"}, title)))), body);
    const download = (label, more) => h("a.button", {href: api.address("job-table", {key, ...more}), download: true}, label);
    const overTime = download("All measures as CSV", {over_time: 1});
    const runs = h("section.card", {hidden: true}, h("h2", "Runs"), unmeasured, table, h("div.row", download("This table as CSV"), overTime));
    const compared = h("section.card", {hidden: true}, h("h2", "Over the print"), graph);
    const root = h("div.stack", h("section.card", heading, lesson, buttons, told), runs, compared);
    const rows = new Map();

    const after = keepFresh(root, async () => {
        const job = await api.get("job", {key});
        const {learned, good, is_learning: isLearning} = job;
        const numbered = job.runs.map((run, at) => ({...run, number: job.runs.length - at}));
        redraw(heading, [job.file, job.version, learned, isLearning], () => [h("h2", titleOf(job)), standing(job)]);
        redraw(lesson, [{...job, runs: null}], () => describe(job));
        const send = (more) => () => api.post("learn-job", {key, ...more}).then(() => more?.forget && !job.runs.length && (location.hash = link("jobs")));
        redraw(buttons, [good, learned, isLearning], () => may.act && !isLearning && [
            good > 0 && (!learned?.is_own || learned.is_outdated) && action(learned ? "Learn this job again" : "Learn this job", send(), {told, after, kind: good > 1 && "primary"}),
            learned?.is_own && action("Forget this job", send({forget: true}), {told, after, question: "Its prints will no longer be compared with its good runs. You can learn it again for as long as those are kept."}),
        ]);
        told.follow(good, isLearning);
        for (const run of numbered) (rows.get(run.id) ?? rows.set(run.id, row(run.id)).get(run.id)).show(run);
        redraw(body, numbered.map((run) => run.id), () => numbered.map((run) => rows.get(run.id)));
        const measured = numbered.filter((run) => run.measures.length);
        runs.hidden = !numbered.length;
        compared.hidden = overTime.hidden = !measured.length;
        table.classList.toggle("unmeasured", !measured.length);
        redraw(unmeasured, [measured.length > 0, job.is_placed], () =>
            measured.length ? "Each run as it was last measured, against its G-code. The ± is the uncertainty."
            : job.is_placed ? "No run has been measured yet."
            : ["To have each run's height, width and outline measured, ", may.act ? h("a", {href: link("place")}, "place the camera") : "place the camera", " before you print."]);
        graph.show(measured);
    }, 4000);

    /* A row stays in the page, so that a note which is half typed does too. */
    function row(id) {
        const [title, marks, said] = [h("th", {scope: "row"}), h("div"), note()];
        const cells = Object.entries(MEASURES).map(([name, label]) => [name, h("td.measure", {"data-label": label})]);
        const recipe = noteEditor(api, id, may, () => after());
        const element = h("tr", title, cells.map(([, cell]) => cell), h("td.own", h("div.field", marks, said, recipe)));

        async function mark({target}) {
            said.show("");
            await api.post("mark", {id, outcome: target.checked ? "good" : null}).catch((error) => ((target.checked = !target.checked), said.alarm(error.message)));
            after();
        }

        const good = h("input", {type: "checkbox", change: mark});
        element.show = (run) => {
            const last = run.measures.at(-1);
            const facts = [run.is_running ? "Printing now" : ENDINGS[run.ending], run.alerts > 0 && count(run.alerts, "alert"), last?.progress < 0.9 && `measured at ${percent(last.progress)}`];
            redraw(title, [run.number, run.began, facts, run.is_removed], () => [
                run.is_removed ? `Run ${run.number}` : h("a", {href: link("print", id)}, `Run ${run.number}`),
                h("p.quiet", run.began && when(run.began)),
                h("p.quiet", facts.filter(Boolean).join(", ")),
            ]);
            for (const [name, cell] of cells) redraw(cell, [last], () => measureCell(last, name));
            good.setAttribute("aria-label", `Run ${run.number} was good`);
            if (good.storedAs !== run.outcome) good.checked = (good.storedAs = run.outcome) === "good";
            const fixed = run.outcome === "failed" ? h("p.bad", "Marked failed") : run.is_removed ? h("p.quiet", "Its pictures are no longer kept.") : h("p.good", run.outcome && "Marked good");
            const canMark = may.act && !run.is_running && !run.is_removed && run.outcome !== "failed";
            redraw(marks, [canMark || [run.outcome, run.is_removed]], () => (canMark ? h("label.tick", good, "It was good") : fixed));
            recipe.show(run.note, `Recipe of run ${run.number}`);
        };
        return element;
    }

    return root;
}

function describe({learned, good, trouble, is_learning: isLearning, by_content: byContent, version, action}) {
    if (isLearning) return h("p", "Learning. Watching goes on meanwhile.");
    const wanted = good > 1 ? `${good} runs are marked good, so it can be learned now.` : `Mark ${good ? "one more run" : "two runs"} as good below. edgeinfer can then learn this job, and pause a run that departs from them.`;
    const from = learned?.runs.length ? ` from ${count(learned.runs.length, "good run")}` : "";
    return [
        trouble && h("p.bad", `It could not be learned: ${trouble}.`),
        !learned ? h("p", wanted)
        : learned.doubt ? h("p.notice", `It was learned${from}, and only warns, because ${learned.doubt}. Check which runs are marked good, and that the plate and the background set the part off.`)
        : h("p", `It was learned${from}, and is validated. A run that departs from them ${action === "warn" ? "gets a warning, and can be paused once you allow that in Set-up" : "is stopped"}.`),
        learned?.is_own && learned.is_outdated && h("p", "Your marks have changed since then. It keeps what it learned until you learn it again or forget it."),
        !(learned ? learned.by_content : byContent) && h("p.quiet", "It is known only by its file's name, so give the file another name whenever you slice it anew."),
        version && h("p.quiet", "This file has been printed with other G-code too. Each version is a job of its own."),
    ];
}
