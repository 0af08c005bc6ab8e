//! The token of jobs on loopback that were given none. It is in a file that only this user can read.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use super::handshake::nonce;
use crate::{Error, Result};

pub(super) fn get() -> Result<String> {
    let path = path();
    read_or_create(&path).map_err(|error| Error::Environment {
        variable: "RINGFOLD_TOKEN",
        problem: format!(
            "is not set, and this user's own token in {} cannot be used: {error}; set it to one secret on every rank",
            path.display()
        ),
    })
}

fn read_or_create(path: &Path) -> io::Result<String> {
    let file = match private().read(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create(path)?;
            private().read(true).open(path)
        }
        opened => opened,
    };
    let token = io::read_to_string(check_private(file?)?)?;
    if token.is_empty() { Err(io::Error::other("it is empty")) } else { Ok(token) }
}

/// Ranks start at the same time, so the file appears whole, and the first to be linked stays.
fn create(path: &Path) -> io::Result<()> {
    let random = || Ok::<String, io::Error>(nonce()?.iter().map(|byte| format!("{byte:02x}")).collect());
    let (token, draft) = (random()?, path.with_extension(random()?));
    let mut file = private().write(true).create_new(true).open(&draft)?;
    let linked = file.write_all(token.as_bytes()).and_then(|()| fs::hard_link(&draft, path));
    drop(file);
    fs::remove_file(draft)?;
    linked.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

#[cfg(unix)]
fn user() -> u32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

/// Not in `TMPDIR` or a home, which may differ between one user's shells, or be missing.
#[cfg(unix)]
fn path() -> PathBuf {
    format!("/tmp/ringfold-{}.token", user()).into()
}

#[cfg(unix)]
fn private() -> OpenOptions {
    use std::os::unix::fs::OpenOptionsExt;
    // Another user may have put a link or a pipe there.
    File::options().mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).clone()
}

#[cfg(unix)]
fn check_private(file: File) -> io::Result<File> {
    use std::os::unix::fs::MetadataExt;
    match file.metadata()? {
        found if found.uid() != user() => {
            Err(io::Error::other(format!("it belongs to user {}", found.uid())))
        }
        found if found.mode() & 0o077 != 0 => {
            Err(io::Error::other("other users have access to it, so remove it"))
        }
        _ => Ok(file),
    }
}

/// On Windows, this folder is the user's own.
#[cfg(not(unix))]
fn path() -> PathBuf {
    std::env::temp_dir().join("ringfold.token")
}

#[cfg(not(unix))]
fn private() -> OpenOptions {
    File::options()
}

#[cfg(not(unix))]
fn check_private(file: File) -> io::Result<File> {
    Ok(file)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn ranks_that_start_together_get_one_token_which_nobody_else_can_read_or_choose() {
        let folder = std::env::temp_dir().join(format!("ringfold-token-test-{}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        let (path, link) = (folder.join("own"), folder.join("link"));
        let tokens = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| read_or_create(&path).unwrap())).map(|rank| rank.join().unwrap())
        });
        assert!(tokens.iter().all(|token| token.len() == 64 && *token == tokens[0]));
        assert_eq!(folder.read_dir().unwrap().count(), 1);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_ne!(read_or_create(&folder.join("other")).unwrap(), tokens[0]);

        symlink(&path, &link).unwrap();
        assert!(read_or_create(&link).is_err());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        assert!(read_or_create(&path).unwrap_err().to_string().contains("other users have access"));
        // Only root can give a file away.
        if std::os::unix::fs::chown(&path, Some(user() + 1), None).is_ok() {
            assert!(read_or_create(&path).unwrap_err().to_string().contains("belongs to user"));
        }
        fs::remove_dir_all(folder).unwrap();
    }
}
