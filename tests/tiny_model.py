"""An untrained diffusion model that is small enough to run in milliseconds."""


def save_tiny_model(folder, *, pipeline=False, channels=3, **schedule):
    import torch
    from diffusers import DDPMScheduler, UNet2DModel

    with torch.random.fork_rng():
        torch.manual_seed(0)
        unet = UNet2DModel(
            sample_size=16,
            in_channels=channels,
            out_channels=channels,
            block_out_channels=(8, 8),
            down_block_types=("DownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "UpBlock2D"),
            layers_per_block=1,
            norm_num_groups=4,
        )
    unet.save_pretrained(folder / "unet" if pipeline else folder)
    DDPMScheduler(**schedule).save_pretrained(folder / "scheduler" if pipeline else folder)
    return str(folder)
