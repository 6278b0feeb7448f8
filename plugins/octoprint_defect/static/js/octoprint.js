/* Shows the dashboard in OctoPrint's tab, and pops up a notice whichever tab is open. */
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
    const TAB = "#tab_plugin_edgeinfer";

    function EdgeinferViewModel() {
        const frame = document.getElementById("edgeinfer_frame");
        const getStatus = () => Promise.resolve(OctoPrint.get("plugin/edgeinfer/status")).catch(() => null);
        let notice = null;

        function show(options) {
            notice?.remove();
            notice = new PNotify(options);
        }

        async function notify(cause) {
            const status = await getStatus();
            if (!status || (cause === "paused" && status.trial.state === "paused" && !status.alert)) return;
            const [type, title] = NOTICES[cause];
            const text = (cause === "settings" ? status.problems.at(-1) : status.reason) || "";
            show({type, title, text: _.escape(text.charAt(0).toUpperCase() + text.slice(1)), hide: type !== "error"});
        }

        async function offerSetUp() {
            const status = await getStatus();
            if (!status?.can_control || status.tested || localStorage.edgeinferWasOpened) return;
            show({type: "info", title: "edgeinfer only warns", text: `To let it pause, <a href="${TAB}">set it up</a>.`, hide: false});
        }

        /* The page is loaded only once it is looked at, and the frame then grows with it. */
        this.onAfterTabChange = (tab) => {
            if (tab !== TAB || !frame || frame.src) return;
            localStorage.edgeinferWasOpened = "yes"; // an owner who keeps to warnings is not asked again
            if (notice?.options.type === "info") notice.remove();
            frame.addEventListener("load", () => {
                const body = frame.contentDocument.body;
                new ResizeObserver(() => body.offsetHeight && (frame.style.height = `${body.offsetHeight}px`)).observe(body);
            });
            frame.src = frame.dataset.page;
        };
        this.onStartupComplete = () => void offerSetUp(); // OctoPrint does not call a method that is async
        this.onEventPrintResumed = this.onEventPrintStarted = () => notice?.remove();
        this.onDataUpdaterPluginMessage = (plugin, {cause}) => {
            if (plugin === "edgeinfer" && cause in NOTICES) notify(cause);
        };
    }

    OCTOPRINT_VIEWMODELS.push({construct: EdgeinferViewModel, dependencies: [], elements: []});
});
