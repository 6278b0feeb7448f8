/* The jobs that have been printed or learned. */
import {h, redraw} from "./dom.js";
import {keepFresh} from "./polling.js";
import {count, when} from "./words.js";

export const titleOf = ({file, version}) => (file || "Prints without a file") + (version ? `, version ${version}` : "");

export function standing({learned, is_learning: isLearning}) {
    if (isLearning) return h("span.quiet", "Being learned");
    return learned ? h(learned.doubt ? "span.warn" : "span.good", learned.doubt ? "Learned, not validated" : "Learned") : h("span.quiet", "Not learned");
}

export function jobsView({api, link}) {
    const list = h("div.stack.list");
    const about = "Prints with the same G-code are runs of one job. Open a job to compare its runs, or to learn it from the good ones.";
    const root = h("div.stack.narrow", h("section.card", h("h2", "Jobs"), h("p.quiet", about), list));
    const entry = (job) =>
        h("a.print", {href: link("job", job.key)},
            h("div.row.spread", h("strong", titleOf(job)), standing(job)),
            h("p.quiet", count(job.runs, "run"), job.good > 0 && `, ${job.good} marked good`, ".", job.last && ` Last printed ${when(job.last)}.`));
    keepFresh(root, async () => {
        const {jobs} = await api.get("jobs");
        redraw(list, jobs, () => (jobs.length ? jobs.map(entry) : h("p.quiet", "None yet. A job appears here when its first print starts.")));
    }, 5000);
    return root;
}
