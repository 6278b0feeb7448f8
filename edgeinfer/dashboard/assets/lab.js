/* A lab device's results: those that wait for a review, or the newest. */
import {action, note} from "./actions.js";
import {h, redraw, say} from "./dom.js";
import {keepFresh} from "./polling.js";
import {count, percent, sentence, when} from "./words.js";

const LABELS = {"(mask is right)": "The mask is right", "(leave out)": "Leave it out"};

export function labView({api, may}) {
    const [title, problems, exporting, list, reviewed] = [h("h2"), h("ul.stack"), h("div.row"), h("div.tiles.wide"), h("div.stack")];
    const everything = h("input", {type: "checkbox", change: () => after()});
    const root = h("div.stack",
        h("section.card", h("div.row.spread", h("div", title, h("p.quiet", "For research, not diagnosis.")), exporting), h("label.tick", everything, "Show the newest results, sure or not")),
        problems, list, reviewed);
    const after = keepFresh(root, async () => {
        const [live, queue] = await Promise.all([api.get("live"), api.get("reviews", {all: Number(everything.checked)})]);
        say(title, `${count(queue.waiting, "result")} to review`);
        redraw(problems, live.problems, () => Object.values(live.problems).map((text) => h("li.notice", sentence(text))));
        redraw(exporting, queue.kept, () => queue.kept && h("a.button", {href: api.address("reviews-export"), download: true}, `Export ${count(queue.kept, "image")} for training`));
        redraw(list, queue.results, () => queue.results.map(card));
        redraw(reviewed, queue.reviewed, () => queue.reviewed.length && [h("h2", "Just reviewed"), h("div.tiles.wide", queue.reviewed.map(card))]);
    });

    function card(result) {
        const {id, decided, error} = result;
        const told = note();
        const decide = (text, label) => action(text, () => api.post("review", {id, label}), {told, after});
        const gone = (event) => event.target.replaceWith(h("div.placeholder", "Its picture is no longer kept"));
        return h("article.card.result",
            !error && h("img", {src: api.address("result-picture", {id}), alt: "The image, with its heat map", loading: "lazy", error: gone}),
            h("div",
                h("h3", result.source + (result.page ? `, page ${result.page}` : "")),
                h("p.quiet", when(result.time)),
                error ? h("p.bad", sentence(error)) : h("p", `The model says ${result.label} (${percent(result.scores[result.label])}).`),
                result.doubt && h("p", sentence(result.doubt)),
                decided && h("p.good", `You said: ${LABELS[decided.label] ?? decided.label}.`),
                decided?.why_not && h("p.bad", `It cannot be exported: ${decided.why_not}.`)),
            may.act && h("div.row", decided ? decide("Undo", null) : result.choices.map((label) => decide(LABELS[label] ?? label, label))),
            told);
    }

    return root;
}
