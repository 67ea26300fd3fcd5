// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {
    Action,
    IController,
    IErrors,
    Intent,
    Mandate,
    NewTree,
    Outcome,
    Permit,
    Pool,
    Route,
    SignedIntent
} from "./Interface.sol";
import {IAuthorizer, Vault} from "./Vault.sol";
import {Actor, CAN_PAY} from "./core/Actor.sol";
import {Attempts} from "./core/Attempts.sol";
import {Code, IStage} from "./core/Code.sol";
import {Getters} from "./core/Getters.sol";
import {Intents} from "./core/Intents.sol";
import {Owners} from "./core/Owners.sol";
import {Schedules} from "./core/Schedules.sol";
import {IEip3009, Payment, Signatures} from "./core/Signatures.sol";
import {Schedule, Tree, state} from "./core/State.sol";
import {Identity, Vaults} from "./core/Vaults.sol";
import {Market} from "./market/Market.sol";

/// Holds every tree, and is the only way in to any of them. It has no admin, no upgrade path and no funds.
contract Controller is IController, IAuthorizer, IStage, Getters {
    address private immutable VAULT_CODE = address(new Vault());

    /// One lock for all trees, since any tree's owner can choose a hostile token or pool.
    bool private transient entered;

    modifier exclusive() {
        _enter();
        _;
        entered = false;
    }

    /// @inheritdoc IController
    function execute(SignedIntent calldata signed) external exclusive {
        Intent calldata intent = signed.intent;
        if (intent.action > uint8(type(Action).max)) revert IErrors.UnknownAction(intent.action);
        Action action = Action(intent.action);
        (address vault, bytes32 key) = (intent.vault, intent.key);

        Actor memory actor;
        actor.admit(vault, key, Intents.capabilityFor(action));
        // The token keeps the guard of the x402 route.
        if (IEip3009(actor.tree().token).authorizationState(vault, key)) revert IErrors.KeyUsed(vault, key);
        if (block.timestamp >= intent.deadline) revert IErrors.DeadlinePassed(intent.deadline);
        if (intent.epoch != actor.epoch) revert IErrors.WrongEpoch(intent.epoch, actor.epoch);
        Signatures.checkAgent(actor.agent, Signatures.hashIntent(intent), signed.signature);

        state().usedKeys[vault][key] = true;
        Intents.run(actor, action, intent.params, signed.approval, VAULT_CODE);
    }

    /// @inheritdoc IController
    function executeBatch(SignedIntent[] calldata batch) external returns (Outcome[] memory outcomes) {
        outcomes = new Outcome[](batch.length);
        for (uint256 i; i < batch.length; ++i) {
            uint256 gasBefore = gasleft();
            try this.execute(batch[i]) {
                outcomes[i].succeeded = true;
            } catch (bytes memory reason) {
                Attempts.checkNotStarved(gasBefore);
                if (bytes4(reason) == IErrors.OutOfGas.selector) revert IErrors.OutOfGas();
                outcomes[i].revertData = reason;
            }
            outcomes[i].gasUsed = gasBefore - gasleft();
        }
    }

    /// For vaults: reverts unless `digest` is an EIP-3009 payment that the calling vault may make now.
    function checkAuthorization(bytes32 digest, bytes calldata packed) external view {
        // In the middle of an action, balances and schedules may disagree.
        if (entered) revert IErrors.Reentered();
        (Payment memory payment, bytes calldata signature, bytes calldata approval) = Signatures.parse(packed);

        Actor memory actor;
        actor.admit(msg.sender, payment.nonce, CAN_PAY);
        address token = actor.tree().token;
        bytes32 rebuilt = Signatures.tokenDigest(payment, token, msg.sender);
        if (digest != rebuilt) revert IErrors.WrongDigest(digest, rebuilt);
        Signatures.checkAgent(actor.agent, Signatures.hashAuthorization(digest, actor.epoch), signature);
        actor.checkPayment(Route.X402, token, payment.to, payment.value, approval);
    }

    /// @inheritdoc IController
    function checkpoint(address vault) external exclusive {
        (Identity memory id,) = Vaults.locate(vault);
        Tree storage tree = state().trees[id.tree];
        for (uint256 slot; slot < tree.assetCount; ++slot) {
            address asset = tree.assetAt(slot);
            Schedule storage schedule = Schedules.get(vault, asset);
            if (schedule.anchor == 0) continue;
            (bool answered, uint256 balance) = Attempts.tryBalance(asset, vault);
            if (answered) Schedules.trim(schedule, balance);
        }
    }

    /// @inheritdoc IController
    function createTree(NewTree calldata tree) external payable exclusive returns (address root) {
        return Owners.createTree(tree, VAULT_CODE);
    }

    /// @inheritdoc IController
    function fund(address root, address asset, uint256 amount, Permit calldata permit) external payable exclusive {
        Owners.fund(root, asset, amount, permit);
    }

    /// @inheritdoc IController
    function withdraw(address vault, address asset, uint256 amount, address to) external exclusive {
        Owners.withdraw(vault, asset, amount, to);
    }

    /// @inheritdoc IController
    function setCapitalLimit(address root, uint96 limit) external exclusive {
        Owners.setCapitalLimit(root, limit);
    }

    /// @inheritdoc IController
    function setRootMandate(address root, Mandate calldata mandate) external exclusive {
        Owners.setRootMandate(root, mandate);
    }

    /// @inheritdoc IController
    function setPaused(address vault, bool paused) external exclusive {
        Owners.setPaused(vault, paused);
    }

    /// @inheritdoc IController
    function revoke(address vault) external exclusive {
        Owners.revoke(vault);
    }

    /// @inheritdoc IController
    function rebind(address root, address operator) external payable exclusive {
        Owners.rebind(root, operator);
    }

    /// @inheritdoc IController
    function setPool(address root, Pool calldata pool) external exclusive {
        Owners.setPool(root, pool);
    }

    /// @inheritdoc IController
    function exit(address root, address to, address[] calldata tokens, uint32 first, uint32 count) external exclusive {
        Owners.exit(root, to, tokens, first, count);
    }

    /// For a pool manager, during a swap or a change of liquidity.
    function unlockCallback(bytes calldata data) external returns (bytes memory) {
        Market.fill(data);
        return "";
    }

    /// For the init code of a contract that the controller is creating.
    function stagedCode() external view returns (bytes memory) {
        return Code.staged();
    }

    function _enter() private {
        if (entered) revert IErrors.Reentered();
        entered = true;
    }
}
