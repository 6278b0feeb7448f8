/* Set-up, as steps from top to bottom. Each shows what the server says of it now. */
import {action, note} from "./actions.js";
import {client} from "./api.js";
import {cameraPicker} from "./cameras.js";
import {trust} from "./design.js";
import {h, redraw, say} from "./dom.js";
import {settingsForm} from "./fields.js";
import {includeFile} from "./include.js";
import {keepFresh} from "./polling.js";
import {printerForm} from "./printer.js";
import {services} from "./services.js";
import {testPause} from "./testpause.js";
import {undoBar} from "./undo.js";
import {capital} from "./words.js";

export function setupView({api, watch, kinds, link}) {
    const root = h("div.stack.narrow");
    let parts = null;
    const after = keepFresh(root, async () => {
        const [settings, live] = await Promise.all([api.get("settings"), api.get("live")]);
        parts ??= build(settings);
        for (const part of parts) part(settings, live);
    });

    const open = (name) => (location.hash = name ? `setup/${encodeURIComponent(name)}` : "all");

    async function undone(renamed) {
        const {watches} = await client().get("grid");
        return watch.is_farm || watches.some((one) => one.name === watch.name) ? after() : open(renamed[watch.name]);
    }

    function build(settings) {
        const [shows, left] = [[], new Set(settings.fields)];
        const kept = (element, show) => (shows.push(show ?? element.show), element);
        const line = (describe) => ((told) => kept(told, (_, live) => told.show(...describe(live))))(note());
        const take = (wanted) => [...left].filter((field) => wanted(field) && left.delete(field));

        function form(wanted, saved = after) {
            const element = settingsForm(take(wanted), api, saved);
            return kept(element, ({fields}) => element.show(fields));
        }

        const named = (...names) => (field) => names.includes(field.name);
        const inGroup = (group) => (field) => field.group === group && field.kind !== "list";
        const card = (title, ...children) => h("section.card", h("h2", title), children);
        const folded = (title, ...children) => h("details.card", h("summary", title), h("div.stack", children));
        const notifications = (title) => card(title, kept(services(api, after)), form(inGroup("notifications")));
        const outlook = h("p.outlook", {role: "status"});
        const [checked, removed] = [note(), note()];
        const brokerForm = form(inGroup("MQTT"), () => (checked.show(""), after()));
        const check = action("Test the broker", async () => checked.show((await api.post("check", {part: "mqtt", values: brokerForm.typed()})).answer, "good"), {told: checked});
        brokerForm.addEventListener("input", () => checked.show(""));
        brokerForm.addEventListener("click", () => checked.show(""));

        function printer() {
            const ofPrinter = (field) => field.name === "name" || field.group === "printer";
            if (!settings.can_remove) return form(ofPrinter);
            const element = printerForm({api, kinds, name: watch.name, done: (name) => (name === watch.name ? after() : open(name))});
            take(ofPrinter);
            return kept(element, ({fields}) => element.show(fields));
        }

        function placing() {
            const element = h("div.stack");
            return kept(element, (_, {design}) =>
                redraw(element, [design?.is_placed, design?.only_warns], () => design && [trust(design), h("div.row", h("a.button", {href: link("place")}, design.is_placed ? "The camera's placement" : "Place the camera"))]));
        }

        function testing() {
            const [test, alone] = [h("div.stack", kept(testPause(api, after)), form(named("action"))), h("p.quiet", "This watch has only a camera, so there is nothing to pause.")];
            return kept(h("div", test, alone), (_, live) => (alone.hidden = !(test.hidden = live.has_printer === false)));
        }

        root.append(...[
            settings.note && h("p.notice", settings.note),
            watch.is_farm && notifications("Notifications"),
            !watch.is_lab && !watch.is_farm && [
                card("1. Printer", line(describePrinter), folded("Name and address", printer())),
                card("2. Camera", kept(cameraPicker(api, settings.can_pick_cameras, after)), placing()),
                card("3. What you print", form(named("material")), kept(includeFile(api, after))),
                card("4. Test pause", testing(), kept(outlook, (_, live) => say(outlook, `Now: ${live.outlook}`))),
                notifications("5. Notifications"),
            ],
            card("MQTT", line(describeBroker), folded("Broker and login", brokerForm),
                kept(h("div.row", check), ({fields}, live) => {
                    const broker = fields.filter((field) => field.group === "MQTT");
                    check.hidden = !(broker.find(named("mqtt")).value || brokerForm.typed().mqtt);
                    checked.follow(broker, live.broker_connected);
                }), checked),
            !watch.is_farm && [
                h("h2", "More settings"),
                ...[...new Set([...left].filter((field) => field.kind !== "list").map((field) => field.group))].map((group) => folded(capital(group), form(inGroup(group)))),
            ],
            settings.can_remove && !watch.is_farm && h("div.row", action("Remove this printer", () => api.post("watch-removal").then(() => (location.hash = "all")),
                {told: removed, kind: "danger", question: "It will no longer be watched. Its records stay on the disk, and Undo brings it back."})),
            removed,
            kept(undoBar(undone)),
        ].flat().filter(Boolean));
        return shows;
    }

    return root;
}

function describePrinter(live) {
    if (live.state === "unavailable") return [live.reason, "bad"];
    if (live.unreachable) return [live.unreachable, "bad"];
    if (!live.has_printer) return ["There is no printer, so it can only warn"];
    return live.printer ? [`The printer is ${live.printer}`, "good"] : ["Asking the printer"];
}

function describeBroker({problems = {}, broker_connected: isConnected}) {
    const trouble = problems.broker ?? problems["broker settings"];
    return trouble ? [trouble, "bad"] : isConnected ? ["The saved broker is connected", "good"] : ["No broker is connected. One is needed only for Home Assistant and the like"];
}
