/* The first-run steps, shown in the wizard and again in the settings. */
Edgeinfer.setup = (root, client) => {
    const ui = Edgeinfer.refs(root);
    let refusal = null;

    async function send(...calls) {
        refusal = null;
        try {
            for (const [route, body] of calls) await client.post(route, body);
        } catch (error) {
            refusal = error.message;
        }
        await refresh();
    }

    async function refresh() {
        const status = await client.status().catch((error) => ({state: "unavailable", reason: error.message, problems: [], trial: {}}));
        const waiting = status.trial.state === "paused" && status.state === "paused";
        ui.filament.checked = status.material === "filament";
        ui.food.checked = status.material === "food";
        ui.test.hidden = waiting;
        ui.test.disabled = status.trial.state === "running" || status.state === "unavailable";
        ui.confirm.hidden = ui.decline.hidden = !waiting;
        ui.trial.textContent = describe(status, waiting);
        Edgeinfer.showProblems(ui.problems, [refusal, status.state === "unavailable" && status.reason, ...status.problems]);
    }

    function describe({trial, tested}, waiting) {
        if (waiting) return "The printer says that it is paused. Did it stop, lift and move away?";
        if (trial.state === "running") return "Waiting for the printer to pause.";
        if (trial.state === "failed") return `The test failed: ${trial.reason}.`;
        return tested ? "The test pause is confirmed." : "No test pause is confirmed yet.";
    }

    const resume = ["command", {command: "resume"}];
    for (const choice of [ui.filament, ui.food]) choice.addEventListener("change", () => send(["setup", {step: "material", material: choice.value}]));
    ui.test.addEventListener("click", () => send(["setup", {step: "test"}]));
    ui.confirm.addEventListener("click", () => send(["setup", {step: "confirm"}], resume));
    ui.decline.addEventListener("click", () => send(resume));

    Edgeinfer.whileVisible(root, refresh);
    Edgeinfer.whileVisible(root, async () => {
        const trouble = await client.showPicture(ui.picture);
        ui.camera.textContent = trouble ? `Cannot see: ${trouble}.` : "The camera works.";
    });
};
