/* One print's record, where the owner marks how it went. */
import {action, note} from "./actions.js";
import {alertEntry} from "./alerts.js";
import {chart} from "./chart.js";
import {h, redraw, say} from "./dom.js";
import {keepFresh} from "./polling.js";
import {lasting, when} from "./words.js";

export function printView({api, may, link, id}) {
    const [heading, scores, alerts, buttons, caption, verdict, told] = [h("div.stack"), h("div"), h("div.stack.list"), h("div.row"), h("p.quiet"), h("p"), note()];
    const image = h("img.frame", {alt: "The chosen frame of this print"});
    const slider = h("input", {type: "range", min: 0, "aria-label": "Frame", input: () => choose(Number(slider.value))});
    const step = (label, by) => h("button", {type: "button", click: () => choose(Number(slider.value) + by)}, label);
    const frames = h("section.card", {hidden: true}, h("h2", "How did it go?"), image, caption, slider, h("div.row.spread", step("Earlier", -1), step("Later", 1)), verdict, buttons, told);
    const root = h("div.stack", h("section.card", heading, scores), h("div.columns", frames, h("section.card", h("h2", "Alerts"), alerts)));
    let [print, chosen] = [null, null];

    function choose(at) {
        chosen = print.frames[Math.min(Math.max(at, 0), print.frames.length - 1)];
        frames.hidden = !chosen;
        redraw(scores, [print.points, print.seconds, print.alerts, chosen], () => chart(print, null, chosen?.seconds));
        if (!chosen) return;
        Object.assign(slider, {max: print.frames.length - 1, value: print.frames.indexOf(chosen)});
        const url = api.address("print-frame", {id, frame: chosen.name});
        if (image.getAttribute("src") !== url) image.src = url;
        say(caption, `Frame ${print.frames.indexOf(chosen) + 1}, at ${lasting(chosen.seconds)}`);
    }

    const mark = (label, outcome, kind) => action(label, () => api.post("mark", {id, outcome, frame: chosen.name}), {told, after, kind});
    const figure = (value, label) => h("p", h("strong", value), h("span.quiet", label));

    const after = keepFresh(root, async () => {
        print = await api.get("print", {id});
        const remark = (print.joined_late ? " edgeinfer joined it part way." : "") + (print.is_running ? " It is printing now." : print.has_ended ? "" : " edgeinfer did not see it end.");
        redraw(heading, [print.watched, print.blind, print.alerts, remark], () => [
            h("div.row.spread", h("div", h("h2", print.file || "A print"), h("p.quiet", `${when(print.began)}.${remark}`)), h("a.button", {href: api.address("print-export", {id}), download: true}, "Export")),
            h("div.figures", figure(lasting(print.watched), "watched"), figure(lasting(print.blind), "blind"), figure(String(Object.keys(print.alerts).length), Object.keys(print.alerts).length === 1 ? "alert" : "alerts")),
        ]);
        choose(chosen ? print.frames.findLastIndex((frame) => frame.name <= chosen.name) : print.onset ?? print.frames.length - 1);
        redraw(verdict, [print.outcome, print.onset], () =>
            print.outcome
                ? [h("strong", print.outcome === "good" ? "Marked good. " : `Marked failed from frame ${print.onset + 1} on. `), h("a", {href: link("prints")}, "Teach from it")]
                : may.act && "If it failed, move to the first frame that shows it.");
        redraw(buttons, [print.outcome], () => may.act && [mark("It was good", "good"), mark("It failed from this frame on", "failed"), print.outcome && mark("Remove the mark", null, "plain")]);
        redraw(alerts, print.alert_records, () => (print.alert_records.length ? print.alert_records.map((alert) => alertEntry(alert, api, may, after)) : h("p.quiet", "None.")));
    }, 5000);
    return root;
}
