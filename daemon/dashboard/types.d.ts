// The dashboard's own types, and the parts of the daemon's API that the generated api.d.ts does not describe.

type Child = Node | string | false | null | undefined | Child[];
type Tone = "good" | "warning" | "danger" | "info" | "neutral";
type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementOf<Selector> = HTMLElementTagNameMap[TagOf<Selector> & keyof HTMLElementTagNameMap];
type Attributes = Record<string, string | number | boolean | undefined | ((event: MouseEvent) => unknown)>;
/** The values of a form's non-empty fields, by field name. */
type FormValues = Record<string, string | undefined>;

interface Page {
  content: Child;
  /** Runs once before `content` is shown, and again whenever the daemon's state may have changed. */
  refresh?: (status: Api.DaemonStatus) => void | Promise<void>;
}

type LimitName = "maxPerAction" | "approvalAbove" | "perDay";

/** The names of the tools whose result is an operation. */
type OperationTool = {
  [Name in keyof Api.ToolResults]: Api.ToolResults[Name] extends Api.OperationResult ? Name : never;
}[keyof Api.ToolResults];

/** An item of `GET /v1/clients`. */
interface ClientEntry {
  client: string;
  settings: unknown;
}

/** The body of `POST /v1/requests/ID`. */
interface WalletAnswer {
  account: string;
  signature?: string;
  transactionHash?: string;
  /** Whether the user rejected the transaction's prompt. */
  declined?: boolean;
}

/** EIP-712 typed data, which api.d.ts declares as `unknown`. */
interface TypedData {
  types: Record<string, { name: string; type: string }[] | undefined>;
  primaryType: string;
  domain: { chainId: string | number };
  message: object;
}

/** A wallet as EIP-6963 announces it. */
interface AnnouncedWallet {
  info: { rdns: string; name: string };
  provider: { request(call: { method: string; params?: unknown[] }): Promise<any> };
}

interface WindowEventMap {
  "eip6963:announceProvider": CustomEvent<AnnouncedWallet>;
}

type RuleList = `${"allow" | "block"}${"Domains" | "Recipients" | "Services"}`;

/** The JSON in `Api.GuardrailStatus.rules`, and each value of its `inForce`. */
interface RuleSet extends Partial<Record<RuleList, string[]>> {
  unlisted?: string;
  allowPockets?: boolean;
  nodes?: Record<string, RuleSet>;
}
