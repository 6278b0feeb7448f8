/* The first step of set-up: a name and an address. */
import {note} from "./actions.js";
import {client} from "./api.js";
import {h, say} from "./dom.js";

const KINDS = {
    moonraker: ["Klipper (Mainsail or Fluidd)", "Such as ender.local, or 192.168.1.40:7125."],
    octoprint: ["OctoPrint", "Such as octopi.local."],
    prusalink: ["Prusa (PrusaLink)", "Such as 192.168.1.40."],
    bambu: ["Bambu Lab", "Its address and serial number, as in 192.168.1.40/SERIAL."],
    centauri: ["Elegoo Centauri Carbon", "Such as 192.168.1.40."],
    centauri2: ["Elegoo Centauri Carbon 2", "Such as 192.168.1.40."],
    hook: ["Another, through a web hook", "Such as http://192.168.1.40/printer."],
    "": ["No printer, only a camera"],
};

/* People paste what their browser shows, or the form that the manual gives. */
function printerAddress(kind, typed) {
    if (!kind || !typed) return "";
    if (/^https?:\/\//i.test(typed)) return `${kind}+${typed.replace(/#.*/, "")}`;
    return typed.includes("://") ? typed : `${kind}://${typed}`;
}

export function addingView(farm) {
    const fields = {};

    function field(name, label, help, input = h("input", {autocapitalize: "none", autocomplete: "off", spellcheck: "false"})) {
        const [hint, told] = [h("p.quiet", help), note()];
        input.id = `new-${name}`;
        return (fields[name] = Object.assign(h("div.field", h("label", {for: input.id}, label), input, hint, told), {input, hint, told}));
    }

    const value = (name) => fields[name].input.value.trim();
    const options = [...farm.kinds, ""].map((kind) => h("option", {value: kind}, KINDS[kind]?.[0] ?? kind));
    const [told, add] = [note(), h("button.primary", "Add it")];

    function adapt() {
        fields.printer.hidden = fields.api_key.hidden = !value("kind");
        fields.certificate.hidden = value("kind") !== "bambu";
        say(fields.printer.hint, KINDS[value("kind")]?.[1]);
    }

    async function submit(event) {
        event.preventDefault();
        for (const one of [told, ...Object.values(fields).map((one) => one.told)]) one.show("");
        const values = {printer: printerAddress(value("kind"), value("printer")), api_key: value("api_key")};
        add.disabled = true;
        const certificate = !fields.certificate.hidden && (await fields.certificate.input.files[0]?.text());
        await client().post("watches", {name: value("name"), values, certificate, camera: value("camera")}).then(
            () => (location.hash = `setup/${encodeURIComponent(value("name"))}`),
            (error) => {
                (fields[error.field]?.hidden === false ? fields[error.field].told : told).show(error.message, "bad");
                add.disabled = false;
            },
        );
    }

    const form = h("form.card.narrow", {submit},
        !farm.watches.length && h("p", "edgeinfer watches your prints through a camera, and pauses one that fails. First, tell it where your printer is."),
        field("name", "Name", "What you call this printer."),
        field("kind", "Kind of printer", "", h("select", {change: adapt}, options)),
        field("printer", "Address", ""),
        field("api_key", "API key, password or access code", "If it has one.", h("input", {type: "password", autocomplete: "new-password"})),
        field("certificate", "Bambu Lab's certificate", "The file resources/cert/printer.cer, from an up-to-date Bambu Studio.", h("input", {type: "file"})),
        field("camera", "Camera", "Leave this empty to pick from the printer's own cameras."),
        told,
        h("div.row.big", add),
    );
    adapt();
    return form;
}
