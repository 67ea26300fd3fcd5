// Generated from the daemon's result types by `COMPANION_UPDATE=1 cargo test reference`.

declare namespace Api {
  type ActivityItem = {
    type: RecordType;
    time: string;
    operationKey?: string | null;
    status: string;
    final?: boolean;
    createdAt?: string;
    kind: string;
    node: string;
    caller?: string;
    amount?: string;
    amountDisplay?: string;
    asset?: string;
    recipient?: string;
    counterparty?: string;
    serviceId?: string;
    url?: string;
    pocket?: string;
    delivery?: DeliveryStatus;
    httpStatus?: number;
    approvalId?: string;
    approvalUrl?: string;
    approvalState?: string;
    approvalRule?: string;
    error?: ApiError;
    transactionHash?: string;
    blockNumber?: number;
    explorerUrl?: string;
    refunded?: boolean;
    amountOut?: string;
    amountOutDisplay?: string;
    reclaimed?: Amounts;
    refusedByToken?: string[];
    amount0?: string;
    amount0Display?: string;
    amount1?: string;
    amount1Display?: string;
    fees0?: string;
    fees0Display?: string;
    fees1?: string;
    fees1Display?: string;
    childId?: string;
    nodeId?: string;
    name?: string;
    vault?: string;
  };
  type ActivityPage = {
    items: ActivityItem[];
    nextCursor: string | null;
  };
  type Amounts = Record<string, string>;
  type ApiError = {
    code: Code;
    message: string;
    hint: string;
  };
  type ApprovalList = {
    approvals: ApprovalSummary[];
  };
  type ApprovalSummary = {
    approvalId: string;
    state: string;
    summary: string;
    rule: string;
    node: string;
    kind: string;
    operationKey: string;
    status: OperationStatus;
    amount: string;
    amountDisplay: string;
    recipient?: string;
    url?: string;
    method?: string;
    requestedAt: string;
    expiresAt: string;
    approvalUrl: string;
    toSign: Decisions;
  };
  type AssetInfo = {
    symbol: string;
    address: string;
    decimals: number;
  };
  type Capability = "delegate" | "pay" | "swap" | "lpManage" | "collectFees" | "exit" | "restrict" | "reclaim";
  type CapitalSetup = {
    ready: boolean;
    done: string[];
    missing: string[];
    network: string;
    operator: string;
    url?: string;
    rootId?: string;
    owner?: string;
    balanceDisplay?: string;
    operatorGasDisplay?: string;
    next: string;
  };
  type CheckpointStatus = {
    gasInLastDay: number;
    dailyGasLimit: number;
    waitingVaults: number;
  };
  type Code = "INVALID_ARGUMENT" | "UNAUTHORIZED" | "FORBIDDEN" | "UNKNOWN_TOOL" | "NOT_FOUND" | "OPERATION_CONFLICT" | "KEY_ALREADY_USED" | "GUARDRAILS_CHANGED" | "ALREADY_DECIDED" | "NO_ROOT" | "WRITES_DISABLED" | "MANDATE_LIMIT" | "GUARDRAIL" | "INSUFFICIENT_VAULT_BALANCE" | "INSUFFICIENT_GAS" | "NODE_INACTIVE" | "NO_USABLE_OFFER" | "SELLER_UNAVAILABLE" | "NOT_DELIVERED" | "CONTENT_NOT_STORED" | "MARKET_LIMIT" | "APPROVAL_REJECTED" | "APPROVAL_EXPIRED" | "NOT_SETTLED" | "WORKER_UNAVAILABLE" | "WORKER_LIMIT" | "RATE_LIMITED" | "DAEMON_UNAVAILABLE" | "CHAIN_UNAVAILABLE" | "JOURNAL_UNAVAILABLE";
  type Content = {
    contentType?: string;
    contentSize: number;
    truncated?: boolean;
    untrusted: string;
    contentEncoding?: string;
    content: string;
    nextOffset?: number;
  };
  type CredentialChange = {
    node?: string;
    nodeId?: string;
    token?: string;
  };
  type CredentialList = {
    credentials: CredentialSummary[];
  };
  type CredentialSummary = {
    id: string;
    type: string;
    node: string | null;
    createdAt: string | null;
    expiresAt: string | null;
  };
  type DaemonStatus = {
    version: string;
    network: string;
    chainId: number;
    controller: string;
    explorer?: string;
    toolsOrigin: string;
    writesEnabled: boolean;
    dev: boolean;
    operator: string;
    assets: AssetInfo[];
    rootId?: string;
    owner?: string;
    state?: NodeState;
    nodeCount?: number;
    blockNumber?: number;
    balances?: Amounts;
    balancesDisplay?: Amounts;
    operatorGasDisplay?: string;
    pendingOperations: number;
    waitingApprovals: number;
    openOperations: number;
    checkpoints?: CheckpointStatus;
    historyBacklogBlocks: number;
    warnings: Warning[];
  };
  type DayTotal = {
    day: string;
    amount: string;
    amountDisplay: string;
    asset: string;
    payments: number;
  };
  type Decisions = {
    approve: unknown;
    reject: unknown;
  };
  type DeliveryStatus = "delivered" | "not_delivered";
  type DevAccount = {
    rpcUrl: string;
    account: string;
  };
  type Diagram = {
    png: string;
    link: string;
    path: string;
    mermaid: string;
    nextCursor?: string;
    source: Source;
  };
  type DispatchStatus = "started" | "pending" | "not_started";
  type EffectivePolicy = {
    nodeId: string;
    name: string;
    vault: string;
    state: NodeState;
    capabilities: Capability[];
    allowedAssets: string[];
    expiresAt: number | null;
    expiresAtDisplay: string;
    payees: string[] | null;
    maxPerAction: Amounts;
    maxPerActionDisplay: Amounts;
    approvalAbove: Amounts;
    approvalAboveDisplay: Amounts;
    perDay: Amounts;
    perDayDisplay: Amounts;
    setBy: LimitSources;
    balances: Amounts;
    balancesDisplay: Amounts;
    spendable: Amounts;
    spendableDisplay: Amounts;
    onHold: Amounts;
    onHoldDisplay: Amounts;
    spentInLastDay: Amounts;
    spentInLastDayDisplay: Amounts;
    gasAllowanceLeft: string | null;
    gasAllowanceLeftDisplay?: string;
    guardrails: unknown;
  };
  type ErrorResult = {
    error: ApiError;
  };
  type FailedAttempt = "cancelled" | "reverted" | "dropped";
  type GuardrailStatus = {
    rules: string;
    inForce: unknown;
    version: number;
    problem: string | null;
  };
  type Inference = "codex" | "cliproxyapi" | "anthropic" | "openai";
  type LimitSources = {
    state?: string;
    capabilities: string;
    expiresAt: string;
    payees?: string;
    maxPerAction: Amounts;
    approvalAbove: Amounts;
    perDay: Amounts;
  };
  type NodeState = "active" | "paused" | "expired" | "superseded" | "revoked" | "exited";
  type NodeTotal = {
    node: string;
    amount: string;
    amountDisplay: string;
    asset: string;
    payments: number;
  };
  type OperationResult = {
    operationKey: string;
    status: OperationStatus;
    final: boolean;
    createdAt: string;
    kind: string;
    node: string;
    caller?: string;
    amount?: string;
    amountDisplay?: string;
    asset?: string;
    recipient?: string;
    counterparty?: string;
    serviceId?: string;
    url?: string;
    pocket?: string;
    delivery?: DeliveryStatus;
    httpStatus?: number;
    approvalId?: string;
    approvalUrl?: string;
    approvalState?: string;
    approvalRule?: string;
    error?: ApiError;
    transactionHash?: string;
    blockNumber?: number;
    explorerUrl?: string;
    refunded?: boolean;
    amountOut?: string;
    amountOutDisplay?: string;
    reclaimed?: Amounts;
    refusedByToken?: string[];
    amount0?: string;
    amount0Display?: string;
    amount1?: string;
    amount1Display?: string;
    fees0?: string;
    fees0Display?: string;
    fees1?: string;
    fees1Display?: string;
    childId?: string;
    nodeId?: string;
    name?: string;
    vault?: string;
    replayed: boolean;
    responseHeaders?: Record<string, string>;
    contentType?: string;
    contentSize?: number;
    truncated?: boolean;
    untrusted?: string;
    contentEncoding?: string;
    content?: string;
    nextOffset?: number;
    maxPerAction?: Amounts;
    maxPerActionDisplay?: Amounts;
    approvalAbove?: Amounts;
    approvalAboveDisplay?: Amounts;
    perDay?: Amounts;
    perDayDisplay?: Amounts;
    remainingVaults?: number;
    dispatchStatus?: DispatchStatus;
    next: string;
  };
  type OperationStatus = "awaiting_approval" | "pending" | "confirmed" | "failed";
  type Outcome = OperationResult | ErrorResult;
  type OwnerRequest = {
    id: string;
    url: string;
    title: string;
    words: string[];
    owner: string | null;
    remaining: number;
    transactions: string[];
    warning: string | null;
    state: string;
    replacedBy: string | null;
    lastAttempt: FailedAttempt | null;
    step: Step | null;
    wallet: WalletNetwork;
    resumed?: boolean;
  };
  type PaymentService = {
    id: string;
    url: string;
    payTo?: string;
    asset: string;
    maxAmount: string;
    maxAmountDisplay: string;
  };
  type PolicyCheck = {
    code?: Code;
    decision: PolicyDecision;
    rule: string;
  };
  type PolicyDecision = "allow" | "ask" | "deny";
  type PoolSummary = {
    token0: string;
    token1: string;
    fee: number;
    tickLower: number;
    tickUpper: number;
  };
  type PositionSummary = {
    liquidity: string;
    amount0: string;
    amount0Display: string;
    amount1: string;
    amount1Display: string;
    fees0: string;
    fees0Display: string;
    fees1: string;
    fees1Display: string;
  };
  type PreparedSetup = {
    browserOpened: boolean;
    url: string;
    summary: string[];
    next: string;
  };
  type RecordType = "operation" | "refusal" | "chain";
  type ServiceList = {
    services: PaymentService[];
  };
  type SetupProgress = {
    ready: boolean;
    done: string[];
    missing: string[];
    network: string;
    operator: string;
    url?: string;
    rootId?: string;
    owner?: string;
    balanceDisplay?: string;
    operatorGasDisplay?: string;
    next: string;
    test?: Outcome;
    stage: SetupStage;
  };
  type SetupStage = "awaiting_owner" | "testing" | "complete";
  type SignableApproval = {
    approvalId: string;
    state: string;
    summary: string;
    rule: string;
    node: string;
    kind: string;
    operationKey: string;
    status: OperationStatus;
    amount: string;
    amountDisplay: string;
    recipient?: string;
    url?: string;
    method?: string;
    requestedAt: string;
    expiresAt: string;
    approvalUrl: string;
    toSign: Decisions;
    owner: string;
    typedData: Decisions;
    wallet: WalletNetwork;
  };
  type Source = {
    chainId: number;
    blockNumber: number;
    blockHash: string;
    timestamp: number;
    stale: boolean;
  };
  type Step = {
    type: "transaction";
    words: string;
    transaction: TransactionRequest;
  } | {
    type: "signature";
    words: string;
    typedData: unknown;
  } | {
    type: "waiting";
    words: string;
  } | {
    type: "done";
  };
  type Submission = {
    accepted: boolean;
  };
  type SwapQuote = {
    amountIn: string;
    amountInDisplay: string;
    amountOut: string;
    amountOutDisplay: string;
    tokenOut: string;
    priceImpactPercent: number;
  };
  type ToolCall = {
    id: string;
    name: string;
    arguments: unknown;
  };
  type Totals = {
    today: string;
    byNode: NodeTotal[];
    byDay: DayTotal[];
  };
  type TransactionRequest = {
    to: string;
    data: string;
    value: string;
    gas?: string;
    nonce?: string;
  };
  type TranscriptEntry = {
    type: "message";
    text: string;
  } | {
    type: "model";
    text: string;
    calls: ToolCall[];
    raw: unknown[];
    prefix?: string;
  } | {
    type: "tool";
    call: ToolCall;
    result: string;
    isError: boolean;
  };
  type TreeNode = {
    id: string;
    name: string;
    label: string;
    ensName: string | null;
    parentId: string | null;
    vault: string;
    agent: string;
    state: NodeState;
    balances: Amounts;
    balancesDisplay: Amounts;
    spendable: Amounts;
    spendableDisplay: Amounts;
    authorizedActions: Capability[];
    position: PositionSummary | null;
  };
  type TreePage = {
    rootId: string;
    owner: string;
    operator: string;
    capitalLimit: string;
    capitalLimitDisplay: string;
    netDeposits: string;
    netDepositsDisplay: string;
    pool?: PoolSummary;
    nodeCount: number;
    nodes: TreeNode[];
    source: Source;
    nextCursor: string | null;
  };
  type Usage = {
    modelCalls: number;
    inputTokens: number;
    outputTokens: number;
    seconds: number;
  };
  type WalletNetwork = {
    chainId: number;
    network: string;
    rpcUrl: string;
    explorer: string | null;
    dev: DevAccount | null;
  };
  type Warning = {
    kind: string;
    message: string;
  };
  type WorkerCheck = {
    name: string;
    problem: string | null;
  };
  type WorkerChecks = {
    checks: WorkerCheck[];
  };
  type WorkerClosure = {
    workers: WorkerSummary[];
    untrusted: string;
    timedOut?: boolean;
    reclaim?: Outcome;
    reclaimed?: Amounts;
    reclaimedDisplay?: Amounts;
    remaining: Amounts;
    remainingDisplay: Amounts;
    remainingVaults: number;
    next: string;
  };
  type WorkerLimits = {
    modelCalls: number;
    seconds: number;
    tokens: number;
    workers: number;
  };
  type WorkerReport = {
    workers: WorkerSummary[];
    untrusted: string;
    timedOut?: boolean;
  };
  type WorkerSetup = {
    ready: boolean;
    inference: Inference | null;
    models: string[];
    workerLimits: WorkerLimits;
    hasShell: boolean;
    done: string[];
    missing: string[];
    next: string;
  };
  type WorkerState = "starting" | "running" | "awaiting_approval" | "completed" | "interrupted" | "failed" | "closed";
  type WorkerSummary = {
    nodeId?: string;
    name: string;
    state: WorkerState;
    model: string;
    task: string;
    output: unknown;
    error?: string;
    usage: Usage;
  };
  interface ToolResults {
    getTree: TreePage;
    visualizeTree: Diagram;
    getEffectivePolicy: EffectivePolicy;
    checkPolicy: PolicyCheck;
    getCapitalActivity: ActivityPage;
    getOperationStatus: OperationResult;
    createChildVault: OperationResult;
    spawnChild: OperationResult;
    allocateCapital: OperationResult;
    tightenPolicy: OperationResult;
    revokeSubtree: OperationResult;
    reclaimAssets: OperationResult;
    getPaymentServices: ServiceList;
    purchaseService: OperationResult;
    fetchPaid: OperationResult;
    readContent: Content;
    sendPayment: OperationResult;
    quoteSwap: SwapQuote;
    swap: OperationResult;
    openPosition: OperationResult;
    increasePosition: OperationResult;
    collectFees: OperationResult;
    closePosition: OperationResult;
    listWorkers: WorkerReport;
    waitWorker: WorkerReport;
    messageWorker: WorkerReport;
    interruptWorker: WorkerReport;
    closeWorker: WorkerClosure;
    submitResult: Submission;
    getCapitalSetup: CapitalSetup;
    getWorkerSetup: WorkerSetup;
    prepareRootSetup: PreparedSetup;
    continueCapitalSetup: SetupProgress;
  }
}
