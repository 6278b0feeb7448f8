/* One watch now: what it sees, what it would do, and the buttons. */
import {CANCEL, action, note} from "./actions.js";
import {alertEntry} from "./alerts.js";
import {chart} from "./chart.js";
import {h, meter, redraw, say} from "./dom.js";
import {keepFresh} from "./polling.js";
import {stage} from "./stage.js";
import {percent, sentence, stateOf, toneOf} from "./words.js";

const DISCOUNTED = "You went on after an alert, so what it saw then is discounted while it stays in view. Only something new, or growing, will raise another.";

export function liveView({api, may, link}) {
    const [state, job, reason, outlook, discounted] = [h("h2.state"), h("span"), h("p"), h("p.outlook"), h("p")];
    const [buttons, told, problems, next] = [h("div.row.big"), note(), h("ul.stack"), h("p")];
    const [evidence, amount, scores, alerts] = [meter("Evidence so far"), h("strong"), h("div.stack"), h("div.stack.list")];
    const status = h("section.card.status", h("div.row.spread", state, job), h("div.field", {role: "status"}, reason, outlook, discounted), next, buttons, told);
    const root = h("div.stack", {hidden: true});
    const refresh = keepFresh(root, async () => draw(await api.get("live").finally(() => (root.hidden = false))));
    const picture = stage(api, may, refresh);
    const measure = h("section.card", h("div.row.spread", h("h2", "Evidence so far"), amount), evidence, scores);
    const columns = h("div.columns", picture, h("div.stack", measure, h("section.card", h("h2", "Latest alerts"), alerts)));
    root.append(status, problems, columns);

    const command = (label, name, options) => action(label, () => api.post("command", {command: name}), {told, after: refresh, ...options});

    function offered(live) {
        if (!may.act || live.state === "unavailable") return [];
        if (live.printer === "paused") return [command("Resume", "resume", {kind: "primary"}), command("Cancel the print", "cancel", CANCEL)];
        if (live.printer !== "printing") return [];
        const pause = live.has_printer && command("Pause", "pause", {kind: live.alert && "primary", question: !live.alert && "Pause this print?"});
        return [pause, live.muted ? command("Unmute", "unmute", {kind: "primary"}) : command("Mute for this print", "mute")];
    }

    function draw(live) {
        const isDown = live.state === "unavailable";
        status.dataset.state = measure.dataset.state = toneOf(live);
        say(state, stateOf(live));
        say(job, [live.file, live.progress != null && percent(live.progress)].filter(Boolean).join(" · "));
        say(reason, live.alert && live.state !== "cannot_see" && `It saw ${live.reason}.`);
        say(outlook, live.outlook);
        say(discounted, live.discounted && live.printer === "printing" && DISCOUNTED);
        const needsTest = may.setUp && (live.test.waiting || (live.has_printer && live.action === "warn" && !live.test.confirmed));
        redraw(next, needsTest, () => needsTest && h("a", {href: link("setup")}, "Finish the set-up with a test pause"));
        redraw(buttons, [isDown, live.printer, live.muted, Boolean(live.alert)], () => offered(live));
        told.follow(live.state, live.printer, live.print?.id);
        const troubles = Object.entries(live.problems ?? {}).filter(([, text]) => !live.outlook.includes(text));
        redraw(problems, troubles, () => troubles.map(([part, text]) => h("li.notice", sentence(`${part}: ${text}`.replace(/^./, (one) => one.toUpperCase())))));
        columns.hidden = isDown;
        if (isDown) return;
        picture.show(live);
        evidence.show(live.evidence);
        say(amount, percent(live.evidence));
        redraw(scores, [live.print, live.thresholds], () =>
            live.print?.points.length
                ? [chart(live.print, live.thresholds), h("a", {href: link("print", live.print.id)}, live.print.has_ended ? "The last print's record" : "This print's record")]
                : h("p.quiet", "Scores appear while a print runs. At 100%, the evidence is enough to act on."));
        redraw(alerts, live.alerts, () => (live.alerts.length ? live.alerts.map((alert) => alertEntry(alert, api, may, refresh)) : h("p.quiet", "None yet.")));
    }

    return root;
}
