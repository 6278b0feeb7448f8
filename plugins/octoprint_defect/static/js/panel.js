/* The tab: state, picture, areas to ignore, score and alerts. */
Edgeinfer.STATES = {
    idle: "Not printing",
    watching: "Watching",
    warning: "Warning",
    defect: "Failure",
    cannot_see: "Cannot see",
    paused: "Paused",
    unavailable: "Not watching",
};

Edgeinfer.panel = (root, client) => {
    const OUTCOMES = {paused: "edgeinfer paused the print", cancelled: "edgeinfer cancelled the print", pause_failed: "the printer did not stop"};
    const FEEDBACK = {false_alarm: "You marked it a false alarm.", real_failure: "You marked it a real failure."};
    const ui = Edgeinfer.refs(root);
    let areas = [];
    let refusal = null;
    let alertsShown = null;

    async function send(route, body) {
        refusal = await client.post(route, body).then(() => null, (error) => error.message);
        await refresh();
    }

    async function refresh() {
        const status = await client.status().catch((error) => ({state: "unavailable", reason: error.message, problems: [], ignore: []}));
        root.dataset.state = status.state;
        ui.state.textContent = Edgeinfer.STATES[status.state] + (status.muted ? " (muted)" : "");
        ui.reason.textContent = Edgeinfer.sentence(status.reason);
        ui.mode.textContent = describeMode(status);
        Edgeinfer.showProblems(ui.problems, [refusal, ...status.problems]);
        const printing = !["idle", "unavailable"].includes(status.state);
        const offered = {resume: status.state === "paused", mute: printing && !status.muted, unmute: printing && status.muted};
        for (const button of ui.controls.children) button.hidden = !(status.can_control && offered[button.dataset.command]);
        ui.maskControls.hidden = !status.can_control;
        areas = status.ignore;
        if (!corner) drawAreas(areas);
        drawChart(status.chart || [], status.thresholds);
        if (status.alerts) listAlerts(status);
    }

    function describeMode(status) {
        if (!status.action) return "";
        if (status.action !== "warn") return `On a failure it will ${status.action} the print.`;
        if (!status.may_pause) return "It only warns, because this model has not been validated on your prints.";
        return status.tested ? "It only warns." : "It only warns until you confirm a test pause, under Settings, edgeinfer.";
    }

    function drawChart(points, thresholds) {
        const y = (score) => 97 - 94 * score;
        const [first, last] = [points[0]?.[0] ?? 0, points.at(-1)?.[0] ?? 0];
        ui.curve.setAttribute("points", points.map(([at, score]) => `${(600 * (at - first)) / (last - first || 1)},${y(score)}`).join(" "));
        for (const [line, score] of [[ui.warningLine, thresholds?.warning], [ui.defectLine, thresholds?.defect]]) {
            for (const end of ["y1", "y2"]) line.setAttribute(end, score === undefined ? -5 : y(score));
        }
        ui.chartNote.textContent = points.length
            ? `0 to 100%, over ${Math.max(1, Math.round((last - first) / 60))} min of printing; last ${Math.round(100 * points.at(-1)[1])}%. ` +
              "A score that stays above the amber line is a warning, and above the red one a failure."
            : "Scores appear while a print runs.";
    }

    function listAlerts({alerts, lesson, can_control}) {
        ui.lesson.textContent = alerts.length ? (lesson ? `Taught from your feedback: ${lesson}.` : "Your feedback teaches the detector.") : "None yet.";
        const key = JSON.stringify([alerts, can_control]);
        if (key === alertsShown) return;
        alertsShown = key;
        ui.alerts.replaceChildren(
            ...alerts.map((alert) => {
                const row = ui.alertTemplate.content.cloneNode(true);
                const parts = Edgeinfer.refs(row);
                parts.link.href = parts.thumbnail.src = `${client.base}alerts/${encodeURIComponent(alert.id)}?${alert.level}`;
                parts.title.textContent = Edgeinfer.STATES[alert.level] + (alert.outcome ? `: ${OUTCOMES[alert.outcome]}` : "");
                parts.detail.textContent = `${new Date(alert.time).toLocaleString()}. ${Edgeinfer.sentence(alert.reason)} ${FEEDBACK[alert.feedback] || ""}`;
                for (const button of parts.buttons.children) {
                    button.dataset.alert = alert.id;
                    button.hidden = !can_control || (button.dataset.command === "undo") !== Boolean(alert.feedback);
                }
                return row;
            })
        );
    }

    function drawAreas(boxes) {
        ui.clearAreas.hidden = !areas.length;
        ui.areas.replaceChildren(
            ...boxes.map(([left, top, right, bottom]) => {
                const area = Object.assign(document.createElement("div"), {className: "ei-area"});
                area.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
                return area;
            })
        );
    }

    let corner = null;
    const isDrawing = () => ui.draw.getAttribute("aria-pressed") === "true";

    function setDrawing(on) {
        corner = null;
        ui.draw.setAttribute("aria-pressed", on);
        ui.draw.textContent = on ? "Now drag across the picture" : "Draw an area to ignore";
        ui.stage.classList.toggle("ei-drawing", on);
    }

    function pointOf(event) {
        const frame = ui.stage.getBoundingClientRect();
        return [(event.clientX - frame.left) / frame.width, (event.clientY - frame.top) / frame.height].map((share) => Math.min(1, Math.max(0, share)));
    }

    function boxTo(event) {
        const [x, y] = pointOf(event);
        return [Math.min(x, corner[0]), Math.min(y, corner[1]), Math.max(x, corner[0]), Math.max(y, corner[1])];
    }

    ui.stage.addEventListener("pointerdown", (event) => {
        if (!isDrawing()) return;
        corner = pointOf(event);
        ui.stage.setPointerCapture(event.pointerId);
    });
    ui.stage.addEventListener("pointermove", (event) => corner && drawAreas([...areas, boxTo(event)]));
    ui.stage.addEventListener("pointercancel", () => setDrawing(false));
    ui.stage.addEventListener("pointerup", (event) => {
        if (!corner) return;
        const box = boxTo(event);
        setDrawing(false);
        if (box[2] - box[0] > 0.01 && box[3] - box[1] > 0.01) send("ignore", {areas: [...areas, box]});
    });
    ui.draw.addEventListener("click", () => setDrawing(!isDrawing()));
    ui.clearAreas.addEventListener("click", () => send("ignore", {areas: []}));
    root.addEventListener("click", ({target}) => {
        if (target.dataset.command) send("command", {command: target.dataset.command, alert: target.dataset.alert});
    });

    Edgeinfer.whileVisible(root, refresh);
    Edgeinfer.whileVisible(root, async () => {
        const trouble = await client.showPicture(ui.picture);
        ui.pictureNote.textContent = trouble ? `Cannot see: ${trouble}.` : "";
    });
};
