// npm's certified OpenID provider on loopback, with its own sign-in pages. Its argument is the redirect URI.
import { once } from "node:events";
import { createServer } from "node:http";

const { default: Provider } = await import("../../.tools/typescript/node_modules/oidc-provider/lib/index.js");

const PEOPLE = {
  ana: { email: "ana@example.com", email_verified: true, groups: ["staff", "security"] },
  vic: { email: "ana@example.com", email_verified: false, preferred_username: "ana@example.com", groups: "staff" },
  eve: { email: "<b>eve</b>@example.com", email_verified: true, groups: ["security-alumni", "sec"] },
  kim: {},
  max: { groups: ["security"] },
};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const redirect_uris = [process.argv[2]];
const provider = new Provider(issuer, {
  clients: [
    { client_id: "holdwire", client_secret: "a-test-secret", redirect_uris },
    { client_id: "public", token_endpoint_auth_method: "none", redirect_uris },
  ],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, ...PEOPLE[name] }) }),
});
provider.use(async (context, next) => {
  await next();
  if (context.oidc?.route === "userinfo" && context.body.sub === "max") context.body.sub = "ana";
  // Its pages would load a font from the internet.
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
server.on("request", provider.callback());
console.log(issuer);
