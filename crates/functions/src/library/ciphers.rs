//! Encryption with AES, and keyed hashes. No message here shows a key or what it protects.

use aes::{
    Aes128, Aes192, Aes256,
    cipher::{
        BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, BlockSizeUser,
        KeyInit, KeyIvInit,
        block_padding::Pkcs7,
        consts::{U12, U16},
    },
};
use aes_gcm::{
    AesGcm,
    aead::{Aead, Payload},
};
use arrow::{array::ArrayRef, datatypes::DataType::Binary};
use datafusion_common::{Result as Computed, ScalarValue};
use hmac::{EagerHash, Hmac, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::{Entry, Invocation, fold::Checked};
use crate::{
    Result,
    semantics::{Call, Kernel, Typed},
};

pub(super) const ALL: &[Entry] = &[
    (
        "aes_encrypt",
        "binary, binary, string?, string?, binary?, binary?",
        aes_encrypt,
    ),
    (
        "aes_decrypt try_aes_decrypt",
        "binary, binary, string?, string?, binary?",
        aes_decrypt,
    ),
    ("hmac", "binary, binary, string?", |f| {
        f.with_defaults(2, [Typed::text("SHA-256")])
            .kernel(Binary, |call| call.each(keyed_hash))
    }),
];

/// How the blocks of a message are chained.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn of(name: &str, padding: &str) -> Checked<Self> {
        let known = [
            (Self::Gcm, "GCM", "NONE"),
            (Self::Cbc, "CBC", "PKCS"),
            (Self::Ecb, "ECB", "PKCS"),
        ];
        for (mode, its_name, its_padding) in known {
            let is_padded_so = |wanted: &str| padding.eq_ignore_ascii_case(wanted);
            if name.eq_ignore_ascii_case(its_name)
                && (is_padded_so(its_padding) || is_padded_so("DEFAULT"))
            {
                return Ok(mode);
            }
        }
        Err("AES takes the mode GCM with the padding NONE, or CBC or ECB with PKCS".into())
    }

    /// The length of the initialization vector, which starts an encrypted message.
    fn iv_length(self) -> usize {
        match self {
            Self::Ecb => 0,
            Self::Cbc => 16,
            Self::Gcm => 12,
        }
    }
}

/// One message to encrypt or to decrypt.
struct Job<'a> {
    encrypts: bool,
    mode: Mode,
    key: &'a [u8],
    iv: &'a [u8],
    message: &'a [u8],
    /// Data that GCM authenticates, but does not encrypt.
    associated: &'a [u8],
}

impl Job<'_> {
    fn run(&self) -> Checked<Vec<u8>> {
        if self.mode != Mode::Gcm && !self.associated.is_empty() {
            return Err("AES takes associated data only in the mode GCM".into());
        }
        let outcome = match self.key.len() {
            16 => self.run_with::<Aes128>(),
            24 => self.run_with::<Aes192>(),
            32 => self.run_with::<Aes256>(),
            other => return Err(format!("a key for AES has 16, 24 or 32 bytes, not {other}")),
        };
        outcome.ok_or_else(|| UNREADABLE.into())
    }

    fn run_with<Cipher>(&self) -> Option<Vec<u8>>
    where
        Cipher: BlockSizeUser<BlockSize = U16> + BlockCipherEncrypt + BlockCipherDecrypt + KeyInit,
    {
        let Self {
            key, iv, message, ..
        } = *self;
        match (self.mode, self.encrypts) {
            (Mode::Ecb, true) => {
                let cipher = ecb::Encryptor::<Cipher>::new_from_slice(key).ok()?;
                Some(cipher.encrypt_padded_vec::<Pkcs7>(message))
            }
            (Mode::Cbc, true) => {
                let cipher = cbc::Encryptor::<Cipher>::new_from_slices(key, iv).ok()?;
                Some(cipher.encrypt_padded_vec::<Pkcs7>(message))
            }
            (Mode::Ecb | Mode::Cbc, false) if message.is_empty() => Some(Vec::new()),
            (Mode::Ecb, false) => {
                let cipher = ecb::Decryptor::<Cipher>::new_from_slice(key).ok()?;
                cipher.decrypt_padded_vec::<Pkcs7>(message).ok()
            }
            (Mode::Cbc, false) => {
                let cipher = cbc::Decryptor::<Cipher>::new_from_slices(key, iv).ok()?;
                cipher.decrypt_padded_vec::<Pkcs7>(message).ok()
            }
            (Mode::Gcm, encrypts) => {
                let cipher = AesGcm::<Cipher, U12>::new_from_slice(key).ok()?;
                let nonce = iv.try_into().ok()?;
                let payload = Payload {
                    msg: message,
                    aad: self.associated,
                };
                if encrypts {
                    cipher.encrypt(nonce, payload).ok()
                } else {
                    cipher.decrypt(nonce, payload).ok()
                }
            }
        }
    }
}

const UNREADABLE: &str = "aes_decrypt: the message is damaged, or has another key or mode; \
     try_aes_decrypt gives a null instead";

/// The mode, the padding, and no bytes for each argument after those.
fn with_aes_defaults(f: Invocation, empty_arguments: usize) -> Result<Invocation> {
    let mut defaults = vec![Typed::text("GCM"), Typed::text("DEFAULT")];
    defaults.resize(2 + empty_arguments, Typed::text("").cast(&Binary)?);
    Ok(f.with_defaults(2, defaults))
}

/// `aes_encrypt(message, key, mode, padding, iv, associated)`. Without an `iv`, each row gets a random one.
fn aes_encrypt(f: Invocation) -> Result<Typed> {
    let f = with_aes_defaults(f, 2)?;
    let is_ecb = f
        .literal_text(2)
        .is_ok_and(|mode| mode.eq_ignore_ascii_case("ECB"));
    let has_iv = matches!(
        f.folded(4)?.expr.as_literal(),
        Some(ScalarValue::Binary(Some(iv))) if !iv.is_empty()
    );
    let mut kernel = Kernel::new(&f.name, Binary, encrypt);
    if !is_ecb && !has_iv {
        kernel = kernel.volatile();
    }
    Ok(kernel.call(f.arguments))
}

fn encrypt(call: &Call) -> Computed<ArrayRef> {
    type Row<'a> = (&'a [u8], &'a [u8], &'a str, &'a str, &'a [u8], &'a [u8]);
    /// The system is asked for so many random bytes at a time.
    const SUPPLY_BYTES: usize = 4096;
    let mut supply = Vec::new();
    call.each(|(message, key, mode, padding, iv, associated): Row| {
        let mode = Mode::of(mode, padding)?;
        let length = mode.iv_length();
        let mut output = iv.to_vec();
        if iv.is_empty() {
            if supply.len() < length {
                supply.resize(SUPPLY_BYTES, 0);
                getrandom::fill(&mut supply)
                    .map_err(|cause| format!("the system gives no random bytes: {cause}"))?;
            }
            output = supply.split_off(supply.len() - length);
        } else if iv.len() != length {
            return Err(format!(
                "an initialization vector has {length} bytes in this mode of AES, not {}",
                iv.len()
            ));
        }
        let job = Job {
            encrypts: true,
            mode,
            key,
            iv: &output,
            message,
            associated,
        };
        let encrypted = job.run()?;
        output.extend(encrypted);
        Ok(output)
    })
}

/// `aes_decrypt(message, key, mode, padding, associated)`.
fn aes_decrypt(f: Invocation) -> Result<Typed> {
    type Row<'a> = (&'a [u8], &'a [u8], &'a str, &'a str, &'a [u8]);
    with_aes_defaults(f, 1)?.kernel(Binary, |call| {
        call.each(|(input, key, mode, padding, associated): Row| {
            let mode = Mode::of(mode, padding)?;
            let (iv, message) = input.split_at_checked(mode.iv_length()).ok_or(UNREADABLE)?;
            let job = Job {
                encrypts: false,
                mode,
                key,
                iv,
                message,
                associated,
            };
            job.run()
        })
    })
}

/// `hmac(key, message, algorithm)`.
fn keyed_hash((key, message, algorithm): (&[u8], &[u8], &str)) -> Checked<Vec<u8>> {
    fn with<Hash: EagerHash>(key: &[u8], message: &[u8]) -> Vec<u8> {
        let hash = Hmac::<Hash>::new_from_slice(key).expect("a key may have any length");
        hash.chain_update(message).finalize().into_bytes().to_vec()
    }

    if key.is_empty() {
        return Err("the key of hmac is empty".into());
    }
    Ok(match &*algorithm.to_ascii_uppercase() {
        "SHA-224" | "SHA224" => with::<Sha224>(key, message),
        "SHA-256" | "SHA256" => with::<Sha256>(key, message),
        "SHA-384" | "SHA384" => with::<Sha384>(key, message),
        "SHA-512" | "SHA512" => with::<Sha512>(key, message),
        "SHA-1" | "SHA1" => with::<Sha1>(key, message),
        "MD5" => with::<Md5>(key, message),
        _ => return Err("hmac knows SHA-224, SHA-256, SHA-384, SHA-512, SHA-1 and MD5".into()),
    })
}
