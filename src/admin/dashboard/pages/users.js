// The list of users, and the page of one with its permissions.

/** @import { Permission, Session, User } from "../types.js" */
/** @import { Column } from "../widgets.js" */
import { get, put, refusedWith, remove } from "../api.js";
import { ask, destroyer, input, select, vhostField } from "../dialog.js";
import { visible } from "../format.js";
import { VHOST_COLUMN, listing } from "../listing.js";
import { go, parameter } from "../place.js";
import { badge, button, card, heading, link, name, table } from "../widgets.js";

const TAGS = ["none", "management", "policymaker", "monitoring", "administrator"];

/** @type {Column<User>[]} */
const COLUMNS = [
  { title: "Name", sort: "name", cell: (user) => link("user", user) },
  { title: "Tags", cell: tags },
];

/** @param {User} user */
function tags(user) {
  return user.tags.map((tag) => badge(tag));
}

export async function usersPage() {
  const list = await listing({
    title: "Users",
    path: ["users"],
    columns: COLUMNS,
    identify: ({ name }) => name,
    action: button("New user", add, "solid"),
  });
  return [list];
}

function add() {
  ask({
    title: "New user",
    verb: "Create",
    fields: [
      input("Name", "name", { required: true }),
      input("Password", "password", {
        type: "password",
        required: true,
        autocomplete: "new-password",
      }),
      select("Tag", "tag", TAGS),
    ],
    async submit({ name, password, tag }) {
      // The same request would replace a user's password and tags.
      if (await exists(name)) throw new Error(`The user "${name}" exists already.`);
      await put(["users", name], { password, tags: tag === "none" ? [] : [tag] });
    },
  });
}

/** @param {string} user */
async function exists(user) {
  try {
    await get(["users", user]);
    return true;
  } catch (error) {
    if (refusedWith(error, 404)) return false;
    throw error;
  }
}

/** @param {Session} session */
export async function userPage(session) {
  const path = ["users", parameter("name")];
  /** @type {[User, Permission[]]} */
  const [user, permissions] = await Promise.all([get(path), get([...path, "permissions"])]);
  const deleter = destroyer("Delete", user.name, "The user's connections are closed.", () =>
    remove(path).then(() => go("users")),
  );
  const empty = "This user may use no virtual host.";
  return [
    heading(name(user.name), tags(user), [deleter]),
    card(
      "Permissions",
      [button("Set permissions", () => permit(session, user), "solid")],
      table(permissionColumns(user), permissions, ({ vhost }) => vhost, empty),
    ),
  ];
}

/** @param {User} user @returns {Column<Permission>[]} */
function permissionColumns(user) {
  /** @param {Permission} permission */
  const revoker = ({ vhost }) =>
    destroyer("Revoke", `access to ${vhost}`, "The user can no longer use this virtual host.", () =>
      remove(["permissions", vhost, user.name]),
    );
  return [
    VHOST_COLUMN,
    { title: "Configure", cell: ({ configure }) => name(configure) },
    { title: "Write", cell: ({ write }) => name(write) },
    { title: "Read", cell: ({ read }) => name(read) },
    { title: "", figure: true, cell: revoker },
  ];
}

/** @param {Session} session @param {User} user */
function permit(session, user) {
  const patterns = ["Configure", "Write", "Read"].map((label) =>
    input(`${label} names that match`, label.toLowerCase(), { value: ".*" }),
  );
  ask({
    title: `Permissions of ${visible(user.name)}`,
    verb: "Set",
    fields: [vhostField(session), ...patterns],
    submit: ({ vhost, ...permission }) => put(["permissions", vhost, user.name], permission),
  });
}
