/* Klipper's include file, installed through Moonraker on the owner's word. */
import {action, note} from "./actions.js";
import {h, redraw} from "./dom.js";
import {sentence} from "./words.js";

const WHY = {
    missing: "Klipper does not have edgeinfer's include file. With it, the printer's own Pause, Resume and Cancel are safe for food, and a paused filament print survives a long wait.",
    old: "Klipper has an old version of edgeinfer's include file. The new one also helps with cooling and with skipping a part.",
    installing: "Installing the include file. Klipper is restarting, so do not start a print yet.",
    active: "edgeinfer's include file is active in Klipper.",
};
const CONSENT = "edgeinfer will keep a copy of printer.cfg, add edgeinfer.cfg and one line that includes it, and restart Klipper, which switches the motors off. If Klipper does not start again, the old configuration is put back. Go ahead?";

export function includeFile(api, after) {
    const [facts, buttons, told] = [h("div.field", {role: "status"}), h("div.row"), note()];
    const root = h("div.stack", {hidden: true}, h("h3", "Klipper's include file"), facts, buttons, told);
    let [report, askedFor] = [{}, null];
    const install = () => api.post("include-install", {consent: true}).then(() => (askedFor = null));

    /* The printer is asked only when something may have changed, since it then sends its whole configuration. */
    root.show = async (_, live) => {
        const situation = JSON.stringify([live.printer, live.unreachable, live.problems?.pause]);
        if (askedFor !== (askedFor = situation) || ["installing", "unknown"].includes(report.standing)) {
            report = await api.get("include-file").catch(() => ((askedFor = null), report));
        }
        const {standing, backup, trouble} = report;
        const [isWanted, isIdle] = [["missing", "old"].includes(standing), live.printer === "idle"];
        root.hidden = !(WHY[standing] || trouble);
        redraw(facts, [report, isIdle], () => [
            h(standing === "active" ? "p.good" : "p", WHY[standing]),
            backup && standing === "active" && h("p.quiet", `Your old configuration is kept beside it, as ${backup}.`),
            trouble && standing !== "active" && h("p.bad", `It was not installed. ${sentence(trouble)}`),
            isWanted && !isIdle && h("p.quiet", "It can be installed once this print is over."),
        ]);
        redraw(buttons, [isWanted && isIdle, live.is_food], () => isWanted && isIdle && action("Install the include file", install, {told, after, question: CONSENT, kind: live.is_food && "primary"}));
    };
    return root;
}
