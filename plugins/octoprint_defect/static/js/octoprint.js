/* Starts the views inside OctoPrint's page, and pops up a notice whichever tab is open. */
$(() => {
    const NOTICES = {
        warning: ["notice", "This print may be failing"],
        defect: ["error", "This print looks failed"],
        paused: ["error", "edgeinfer paused the print"],
        cancelled: ["error", "edgeinfer cancelled the print"],
        pause_failed: ["error", "The printer did not stop"],
        reminder: ["notice", "The printer is still paused"],
        cannot_see: ["notice", "edgeinfer cannot see the print"],
        stopped: ["notice", "edgeinfer is not watching"],
        settings: ["error", "A setting was not saved"],
    };

    function EdgeinferViewModel() {
        const client = new Edgeinfer.Client(`${BASEURL}plugin/edgeinfer/`);
        let notice = null;

        async function notify(cause) {
            const status = await client.status().catch(() => null);
            if (!status || (cause === "paused" && status.trial.state === "paused" && !status.alert)) return;
            const [type, title] = NOTICES[cause];
            const text = Edgeinfer.sentence(cause === "settings" ? status.problems.at(-1) : status.reason);
            notice?.remove();
            notice = new PNotify({type, title, text: _.escape(text), hide: type !== "error"});
        }

        this.onStartupComplete = () => {
            for (const root of document.querySelectorAll("[data-edgeinfer]")) Edgeinfer[root.dataset.edgeinfer](root, client);
        };
        this.onEventPrintResumed = this.onEventPrintStarted = () => notice?.remove();
        this.onDataUpdaterPluginMessage = (plugin, {cause}) => {
            if (plugin === "edgeinfer" && cause in NOTICES) notify(cause);
        };
    }

    OCTOPRINT_VIEWMODELS.push({construct: EdgeinferViewModel, dependencies: [], elements: []});
});
