/* Picking cameras from their pictures. */
import {action, note} from "./actions.js";
import {fill, h} from "./dom.js";
import {showPicture} from "./polling.js";

export function cameraPicker(api, canPick, after) {
    const [tiles, state, told] = [h("div.tiles"), note(), note()];
    const image = h("img", {alt: "The camera's picture", hidden: true});
    const typed = h("input", {id: "camera-address", autocapitalize: "none", autocomplete: "off", spellcheck: "false"});
    const ticked = () => [...tiles.querySelectorAll(":checked")].map((box) => box.value);
    const save = (more) => api.post("cameras", {chosen: ticked(), ...more}).then(() => ((typed.value = ""), load()));
    const buttons = h("div.row", {hidden: true}, action("Watch with these", save, {told, after, kind: "primary"}), action("Discard", load, {told}));
    const root = h("div.stack", h("p.quiet", "The whole bed should be in view, lit and in focus."), state);
    let [loadedFor, pictures] = [null, Promise.resolve()];

    async function load() {
        const {cameras} = await api.get("cameras");
        fill(tiles, cameras.map(tile));
        buttons.hidden = true;
    }

    function tile({id, name, watched}) {
        const blank = h("div.placeholder", "Looking");
        const box = h("input", {type: "checkbox", value: id, checked: watched, change: () => (buttons.hidden = false)});
        // One at a time, since the server lets only a few requests wait for a camera.
        pictures = pictures.then(async () => {
            const picture = h("img", {alt: ""});
            if (blank.isConnected) await showPicture(picture, api.address("camera-picture", {id}));
            blank.replaceWith(picture.src ? picture : h("div.placeholder", "No picture"));
        });
        return h("label.card.tile", blank, h("span.tick", box, name));
    }

    if (canPick) {
        const add = action("Add it", () => save({add: typed.value || " "}), {told, after});
        root.append(tiles, buttons, h("div.field", h("label", {for: typed.id}, "Another camera"), h("div.row", typed, add), h("p.quiet", "A snapshot or stream URL, rtsp://, /dev/video0 or picamera2.")), told);
    } else {
        root.append(image, h("p.quiet", "This is the webcam that OctoPrint takes its snapshots with."));
    }

    root.show = async (_, live) => {
        const cameras = live.cameras ?? [];
        const troubles = cameras.filter((one) => one.trouble).map((one) => (cameras.length > 1 ? `${one.name}: ` : "") + one.trouble);
        const works = cameras.length && cameras.every((one) => one.stamp);
        state.show(...(troubles.length ? [`Cannot see: ${troubles.join("; ")}`, "bad"] : works ? [cameras.length > 1 ? "The cameras work" : "The camera works", "good"] : ["Looking for the camera"]));
        if (!canPick) {
            if (works) await showPicture(image, api.address("picture", {stamp: cameras[0].stamp, plain: 1}));
            image.hidden = !works || !image.src;
        } else if (buttons.hidden && loadedFor !== (loadedFor = JSON.stringify([live.unreachable, cameras.map((one) => [one.name, !one.trouble])]))) {
            await load().catch(() => (loadedFor = null));
        }
    };
    return root;
}
