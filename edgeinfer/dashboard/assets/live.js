/* One watch now: what it sees, what it would do, and the buttons. */
import {action, note, problem} from "./actions.js";
import {alertEntry} from "./alerts.js";
import {CHECKS, chart} from "./chart.js";
import {controls, views} from "./decision.js";
import {designCard} from "./design.js";
import {h, meter, redraw, say} from "./dom.js";
import {keepFresh} from "./polling.js";
import {stage} from "./stage.js";
import {percent, sentence, stateOf, toneOf} from "./words.js";

export function liveView({api, may, link}) {
    const [state, job, reason, outlook, ignoring] = [h("h2.state"), h("span"), h("p"), h("p.outlook"), h("p")];
    const [compared, cause, design] = [h("p.compared"), h("p"), designCard(may, link)];
    const [buttons, told, problems, next] = [h("div.row.big"), note(), h("ul.stack"), h("p")];
    const [evidence, amount, scores, alerts] = [meter("Evidence so far"), h("strong"), h("div.stack"), h("div.stack.list")];
    const root = h("div.stack", {hidden: true});
    const refresh = keepFresh(root, async () => draw(await api.get("live").finally(() => (root.hidden = false))));
    let alert;
    const answers = controls(api, (name) => api.post("command", {command: name, alert}), {plate: "plate", skip: "skip"}, refresh);
    const pictures = views(api, "alert-picture");
    const status = h("section.card.status", h("div.row.spread", state, job), h("div.field", {role: "status"}, reason, outlook, compared, ignoring), next, answers, buttons, told, pictures);
    const picture = stage(api, may, refresh);
    const measure = h("section.card", h("div.row.spread", h("h2", "Evidence so far"), amount), evidence, cause, scores);
    const columns = h("div.columns", picture, h("div.stack", measure, design, h("section.card", h("h2", "Latest alerts"), alerts)));
    root.append(status, problems, columns);

    const command = (label, name, options) => action(label, () => api.post("command", {command: name}), {told, after: refresh, ...options});

    /* A pause that is no alert's has the same buttons. */
    function deciding(live) {
        const isPaused = live.printer === "paused" && !live.is_resuming;
        const own = isPaused ? [...(live.seconds_left === 0 ? [] : ["resume", "skip"]), ...(live.awaits_answer ? ["seen"] : []), "cancel"] : [];
        const commands = live.decision && (live.decision.held || !isPaused) ? live.decision.commands : own;
        return {...live.decision, held: isPaused, seconds_left: live.seconds_left, commands: may.act ? commands : []};
    }

    function offered(live) {
        if (!may.act || live.printer !== "printing") return [];
        return [
            live.has_printer && !live.decision && command("Pause", "pause", {question: "Pause this print?"}),
            live.ignoring && command("Stop ignoring", "stop_ignoring", {question: "If it still looks like a failure in a minute, edgeinfer will act on it. Stop ignoring it?"}),
            live.muted ? command("Unmute", "unmute", {kind: "primary"}) : command(live.has_printer ? "Mute for this print" : "Mute for an hour", "mute"),
        ];
    }

    function draw(live) {
        const isDown = live.state === "unavailable";
        status.dataset.state = measure.dataset.state = toneOf(live);
        say(state, stateOf(live));
        say(job, [live.file, live.progress != null && percent(live.progress)].filter(Boolean).join(" · "));
        say(reason, live.alert && live.state !== "cannot_see" && `It saw ${live.reason}.`);
        say(outlook, live.outlook);
        say(compared, sentence(live.job_outlook));
        say(ignoring, live.ignoring && live.printer === "printing" && `${sentence(live.ignoring)} It is outlined in the picture.`);
        alert = live.decision?.alert.id;
        answers.show(deciding(live));
        pictures.hidden = !live.decision;
        if (live.decision) pictures.show(live.decision);
        const needsTest = may.setUp && (live.test.waiting || (live.has_printer && live.action === "warn" && !live.test.confirmed));
        const needsJob = may.act && live.is_food && live.only_warns && !needsTest && !live.job && live.print;
        redraw(next, [needsTest, needsJob && live.print.job_key], () =>
            needsTest ? h("a", {href: link("setup")}, "Finish the set-up with a test pause") : needsJob && h("a", {href: link("job", live.print.job_key)}, "Mark good runs, and learn the job"));
        redraw(buttons, [isDown, live.printer, live.muted, Boolean(live.decision), Boolean(live.ignoring)], () => offered(live));
        told.follow(live.state, live.printer, live.print?.id);
        const troubles = Object.entries(live.problems ?? {}).filter(([part, text]) => !live.outlook.includes(part === "model" ? live.only_warns : text));
        redraw(problems, troubles, () => troubles.map(([part, text]) => h("li.notice", problem(`${part}: ${text}`.replace(/^./, (one) => one.toUpperCase())))));
        columns.hidden = isDown;
        if (isDown) return;
        picture.show(live);
        design.show(live);
        say(cause, live.raised_by && `It comes from ${CHECKS[live.raised_by] ?? live.raised_by}.`);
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
