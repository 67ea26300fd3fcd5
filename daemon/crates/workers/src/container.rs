//! Docker: the worker image, and the containers in which a model's shell runs.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use alloy::primitives::keccak256;
use anyhow::{Context, Result, bail, ensure};
use bollard::Docker;
use bollard::container::AttachContainerResults;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{
    AttachContainerOptions, BuildImageOptions, InspectImageOptions, ListContainersOptions, RemoveContainerOptions,
};
use companion_store::home::Home;
use futures_util::TryStreamExt;
use ring::digest::{SHA256, digest};

const DOCKERFILE: &str = include_str!("../../../../worker-image/Dockerfile");
const HOME_LABEL: &str = "companion.home";
const IMAGE_LABEL: &str = "companion.codex-sha256";
const USER: &str = "65532:65532";
const MEMORY_BYTES: i64 = 1 << 30;

const NO_MEMORY_LIMIT: &str = "Docker cannot limit a container's memory; enable the memory controller of cgroup v2, and for a rootless engine delegate it";

/// The containers of one home.
pub struct Containers {
    docker: Docker,
    home: String,
}

impl Containers {
    /// Connects to the engine that `DOCKER_HOST` names, or the default one.
    pub async fn connect(home: &Home) -> Result<Self> {
        let docker = async { Docker::connect_with_defaults()?.negotiate_version().await }.await;
        let docker = docker
            .context("Docker cannot be reached; start it, and let this user use its socket or set DOCKER_HOST")?;
        Ok(Self { docker, home: hex::encode(&keccak256(home.path().as_os_str().as_encoded_bytes())[..16]) })
    }

    /// Builds the worker image around a Codex binary with this SHA-256, and returns its id.
    pub async fn build_image(&self, codex: &Path, sha256: &str, base: Option<String>) -> Result<String> {
        let mut binary = Vec::new();
        std::fs::File::open(codex)
            .and_then(|mut file| file.read_to_end(&mut binary))
            .with_context(|| format!("cannot read {}", codex.display()))?;
        let actual = hex::encode(digest(&SHA256, &binary));
        ensure!(
            actual.eq_ignore_ascii_case(sha256.trim()),
            "{} has the SHA-256 {actual}, not {sha256}; check the download",
            codex.display()
        );
        let architecture = match (binary.get(..4), binary.get(18..20)) {
            (Some(b"\x7fELF"), Some([0x3e, 0])) => "amd64",
            (Some(b"\x7fELF"), Some([0xb7, 0])) => "arm64",
            _ => bail!(
                "{} is not a Linux binary for amd64 or arm64; give the native codex, not its npm wrapper",
                codex.display()
            ),
        };
        let engine = self.docker.version().await?.arch.unwrap_or_default();
        ensure!(
            engine == architecture,
            "{} is for {architecture}, and Docker runs {engine}; give the matching build",
            codex.display()
        );
        let mut context = tar::Builder::new(Vec::with_capacity(binary.len() + 8192));
        for (name, content) in [("Dockerfile", DOCKERFILE.as_bytes()), ("codex", &binary)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o755);
            context.append_data(&mut header, name, content)?;
        }
        // Each base gets its own tag, or `docker image prune` would remove the image that became untagged.
        let tag = hex::encode(&keccak256(format!("{actual}{}", base.as_deref().unwrap_or_default()))[..6]);
        let options = BuildImageOptions {
            buildargs: base.map(|base| HashMap::from([("BASE".to_owned(), base)])),
            labels: Some(HashMap::from([(IMAGE_LABEL.to_owned(), actual.clone())])),
            t: Some(format!("companion-worker:{tag}")),
            rm: true,
            forcerm: true,
            ..BuildImageOptions::default()
        };
        let progress = self.docker.build_image(options, None, Some(bollard::body_full(context.into_inner()?.into())));
        let steps: Vec<_> = progress
            .try_collect()
            .await
            .context("the build failed; if its base cannot be pulled, name a local one with --base")?;
        steps.into_iter().rev().find_map(|step| step.aux?.id).context("Docker gave no image id")
    }

    pub(super) async fn check_image(&self, image: Option<&str>) -> Result<()> {
        let hint = "run `companion worker-image` and set imageId to what it prints";
        let image = image.with_context(|| format!("imageId is not set; {hint}"))?;
        let found = self
            .docker
            .inspect_image(image, None::<InspectImageOptions>)
            .await
            .with_context(|| format!("imageId: Docker lacks this image; {hint}"))?;
        let is_ours =
            found.config.and_then(|config| config.labels).is_some_and(|labels| labels.contains_key(IMAGE_LABEL));
        ensure!(is_ours, "imageId is not a worker image; {hint}");
        Ok(())
    }

    /// Starts a container, attached. It ends and is removed when the attachment closes, so also when the daemon dies.
    pub(super) async fn start_container(&self, image: &str) -> Result<(String, AttachContainerResults)> {
        // Podman refuses `uid=`, and under Docker a tmpfs takes the mode of the image's directory.
        let components = self.docker.version().await?.components.unwrap_or_default();
        let is_podman = components.iter().any(|component| component.name.contains("Podman"));
        let ownership = if is_podman { "mode=1777" } else { "uid=65532,gid=65532,mode=0700" };
        let scratch =
            |path: &str, size: &str| (path.to_owned(), format!("rw,exec,nosuid,nodev,size={size},{ownership}"));
        // A rootless engine may lack controllers. It refuses a limit on the CPU then, and discards one on memory.
        let engine = self.docker.info().await.context("Docker does not say what it supports")?;
        ensure!(engine.memory_limit != Some(false), NO_MEMORY_LIMIT);
        let host_config = HostConfig {
            auto_remove: Some(true),
            network_mode: Some("none".into()),
            ipc_mode: Some("none".into()),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            memory: Some(MEMORY_BYTES),
            memory_swap: Some(MEMORY_BYTES),
            nano_cpus: (engine.cpu_cfs_quota != Some(false)).then_some(1_000_000_000),
            pids_limit: Some(256),
            tmpfs: Some([scratch("/work", "512m"), scratch("/tmp", "128m")].into()),
            // Its output would otherwise fill the host's disk.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..HostConfig::default()
        };
        let config = ContainerCreateBody {
            image: Some(image.to_owned()),
            hostname: Some("localhost".into()),
            user: Some(USER.into()),
            labels: Some([(HOME_LABEL.to_owned(), self.home.clone())].into()),
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        };
        let created = self.docker.create_container(None, config).await.context("the container cannot be created")?;
        let id = created.id;
        // A warning about swap alone leaves the limit on memory in force.
        let is_about_memory =
            |warning: &String| warning.to_lowercase().contains("memory limit") && !warning.contains("swap");
        if created.warnings.iter().any(is_about_memory) {
            self.remove_container(&id).await;
            bail!(NO_MEMORY_LIMIT);
        }
        let started = async {
            let options = AttachContainerOptions {
                stream: true,
                stdin: true,
                stdout: true,
                stderr: true,
                ..AttachContainerOptions::default()
            };
            let attachment = self.docker.attach_container(&id, Some(options)).await?;
            self.docker.start_container(&id, None).await.map(|_| attachment)
        };
        match started.await {
            Ok(attachment) => Ok((id, attachment)),
            Err(error) => {
                self.remove_container(&id).await;
                Err(error).context("the container cannot be started")
            }
        }
    }

    /// Force-removes the container `id`. Errors are ignored, since it may have been removed already.
    pub(super) async fn remove_container(&self, id: &str) {
        let _ =
            self.docker.remove_container(id, Some(RemoveContainerOptions { force: true, v: true, link: false })).await;
    }

    pub(super) async fn remove_stale_containers(&self) -> Result<()> {
        let filters = Some([("label".to_owned(), vec![format!("{HOME_LABEL}={}", self.home)])].into());
        let stale_containers = self
            .docker
            .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
            .await?;
        futures_util::future::join_all(
            stale_containers.iter().filter_map(|container| Some(self.remove_container(container.id.as_deref()?))),
        )
        .await;
        Ok(())
    }
}
